"""The H∞ game and the H∞ norm in pure JAX: the algorithms of the portable back end."""
