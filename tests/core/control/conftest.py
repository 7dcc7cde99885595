import jax
import pytest


@pytest.fixture(autouse=True)
def quick_compilation(request):
    """These tests spend their time compiling, so XLA optimises only those marked `optimised`.

    Those cover the precise arithmetic, which an optimiser could break.
    """
    marked = request.node.get_closest_marker("optimised") is not None
    jax.config.update("jax_disable_most_optimizations", not marked)
    yield
    jax.config.update("jax_disable_most_optimizations", False)
