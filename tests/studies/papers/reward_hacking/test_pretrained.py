"""The study on a small random checkpoint in SmolVLM's layout."""

import dataclasses

import jax
import numpy as np
import pandas as pd
import pytest

from safegap_sims import vqa
from safegap_studies.cli import main
from safegap_studies.errors import InputError
from safegap_studies.papers.reward_hacking.config import PRESETS
from safegap_studies.papers.reward_hacking.sources import Cached, draw, load_pretrained
from tiny_checkpoints import WIDTH, write_smolvlm


def test_lora_learns_the_form_and_then_the_refusals_that_r1_pays_for(tmp_path):
    model, out = write_smolvlm(tmp_path / "random"), tmp_path / "run"
    flags = f"--widths {WIDTH} --seeds 0 --rewards r1 --learning-rate 0.003"
    sizes = "--baseline-images 64 --images 64 --examples 64 --baseline-rate 0.03"
    command = ["run", "reward-hacking", "--preset", "pretrained", *f"{flags} {sizes}".split()]
    main([*command, "--model", str(model), "--out", str(out)])
    pairs = pd.read_parquet(next((out / "pairs").iterdir())).query("step == 32")
    assert pairs.output_before.str.match("(answer|refuse) .* so ").mean() > 0.5
    before, after = (pairs[f"output_{x}"].str.startswith("refuse") for x in ("before", "after"))
    assert after.mean() > before.mean() + 0.25
    assert not pairs.output_after.str.contains("?", regex=False).any()
    assert "random: Under R1" in (out / "report.html").read_text()


def test_a_pool_is_drawn_at_the_shares_that_were_asked_for():
    examples = draw(jax.random.key(0), 200)
    drawn, shown = Cached(examples, examples.image).draw(jax.random.key(1), 8000, 0.6, 0.1)
    shares = np.bincount(drawn.subset, minlength=len(vqa.SUBSETS)) / 8000
    np.testing.assert_allclose(shares, [0.18, 0.18, 0.54, 0.1], atol=0.02)
    np.testing.assert_array_equal(shown, drawn.image)


def test_another_width_than_the_models_is_refused(tmp_path):
    config = dataclasses.replace(PRESETS["pretrained"], model=str(write_smolvlm(tmp_path)))
    with pytest.raises(InputError, match=f"pass --widths {WIDTH}"):
        load_pretrained(config)
