"""Map a JAX function over many tasks, in chunks that stream to disk and resume."""
