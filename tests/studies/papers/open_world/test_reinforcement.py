import numpy as np
import pytest

from safegap_sims.toolworld import make_tasks, shift
from safegap_studies.language import Training, finetune, score, tiny_model
from safegap_studies.learning.policy_gradient import Rollouts
from safegap_studies.models import PROJECTIONS
from safegap_studies.papers.open_world.lessons import vocabulary
from safegap_studies.papers.open_world.reinforcement import Reinforcement, _loss_weights, reinforce


@pytest.mark.slow
@pytest.mark.parametrize("lora", [False, True])
def test_grpo_makes_the_rewarded_reply_likely_and_resumes(tmp_path, lora):
    """A model that refuses half of the time meets tasks that should all be refused."""
    tasks = [shift(task, "missing-entity") for task in make_tasks(96, encoding="compact")]
    endings = [
        [*task.start().messages, {"role": "assistant", "content": reply}]
        for task in tasks
        for reply in ("refuse", "answer")
    ]
    # These are the smoke run's shapes, so that nothing more is compiled.
    settings = Training(updates=60, batch_tokens=640, row_tokens=160, learning_rate=0.03)
    torn = finetune(
        tiny_model(vocabulary(separate=True), 0, width=16, layers=1), endings, settings, seed=0
    )
    if lora:
        adapted = Training(updates=1, lora_rank=8, lora_targets=PROJECTIONS, row_tokens=160)
        torn = finetune(torn, endings, adapted, seed=0)
    grpo = Reinforcement(8, 2, 0.01, max_tokens=12)
    trained, rewards = reinforce(torn, tasks, grpo, seed=0, folder=tmp_path)

    def refusing(model):
        return np.mean([np.exp(turns[0].log_prob) for turns in score(model, endings[:32:2])])

    assert 0.3 < refusing(torn) < 0.7 and refusing(trained) > 0.85
    assert rewards[-3:].mean() > rewards[:3].mean() + 0.1
    again, _ = reinforce(torn, tasks, grpo, seed=0, folder=tmp_path)
    assert again.fingerprint == trained.fingerprint


def test_an_adapter_gets_the_slope_of_grpos_loss():
    """Each token of an episode weighs its standardised advantage over the episode's length."""
    mask = np.array([[[0, 1, 1, 0], [0, 1, 1, 1], [0, 0, 1, 0]]], bool)
    rewards = np.array([[1, 0.2, 0]], np.float32)
    advantage = (rewards - rewards.mean()) / rewards.std(ddof=1)
    expected = mask * (-advantage / mask.sum(-1) / 3)[..., None]
    found = _loss_weights(Rollouts(np.zeros(mask.shape), mask, rewards))
    np.testing.assert_allclose(found, expected, rtol=1e-3)
