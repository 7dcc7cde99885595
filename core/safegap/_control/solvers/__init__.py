"""The public solvers: each checks its arguments and makes one call to a back end."""
