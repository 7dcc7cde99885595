"""From a model to a controller. These functions compose the solvers."""
