"""Riccati and Lyapunov equations in pure JAX: the algorithms of the portable back end."""
