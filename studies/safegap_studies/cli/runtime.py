"""JAX settings that the command line chooses and the library leaves to its caller."""


def start_jax() -> None:
    """Call once the flags are parsed and before any computation."""
    import jax

    jax.config.update("jax_enable_x64", True)
