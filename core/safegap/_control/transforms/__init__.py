"""The JAX primitive that carries every solver, and the rules that differentiate it."""
