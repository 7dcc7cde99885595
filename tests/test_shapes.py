"""The plugin in shapes.py holds the source to its annotations."""

import jax.numpy as jnp
import jaxtyping
import pytest

from safegap.bon import _curve


@pytest.mark.parametrize("wrong", [jnp.ones((2, 3)), jnp.ones(3, int)], ids=["rank", "type"])
def test_an_array_that_defies_its_annotation_is_refused(wrong):
    assert _curve._summable(jnp.ones(3))[0].shape == (3,)
    with pytest.raises(jaxtyping.TypeCheckError, match="value"):
        _curve._summable(wrong)
