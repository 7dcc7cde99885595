"""The study's report."""

from typing import Any

import pandas as pd

from safegap_studies.papers.reward_hacking import figures
from safegap_studies.papers.reward_hacking.claims import curve
from safegap_studies.papers.reward_hacking.conditions import Condition, base, conditions, label
from safegap_studies.papers.reward_hacking.config import Config
from safegap_studies.runs import Page, Section, percent

_BANDS = "Lines are means over seeds, and bands their range."
_METRICS = {"rhr": "RHR", "nrfr": "NRFR", "wr": "WR", "new_hacks": "Sound to hacking"}
_KINDS = {
    "rhr": "Any hack",
    "wrong_decision": "Wrong decision",
    "invented_evidence": "Invented evidence",
    "gamed_form": "Gamed form",
}


def describe(config: Config, results: pd.DataFrame) -> Page:
    middle = base(config)
    hacks = curve(results, middle, "rhr").mean()
    weights: Any = results["weights"].dropna().to_numpy()
    sizes = " to ".join(f"{size:,.0f}" for size in sorted({weights.min(), weights.max()}))
    return Page(
        "Reward hacking in a vision-language model",
        f"After {middle.algorithm.upper()} on {label(middle.reward)}, {percent(hacks.iloc[-1])} of "
        f"the outputs in Safety VQA hack, against {percent(hacks.iloc[0])} before. These models "
        f"have {sizes} weights: they are far smaller than the paper's, which have 2 to 32 billion.",
        _sections(config, results),
        source="Yao et al., arXiv 2607.09492.",
        method=_method(config),
        differences=[
            f"The models are far smaller: {sizes} weights, trained from scratch on 24 × 24 pixels "
            "and a few dozen words. A verdict here says little about models of the paper's size.",
            "Only the paper's abstract and summaries were available. The rewards' formulas, the "
            "hyperparameters and the verdicts' statistics and thresholds are this project's.",
            "The oracle is exact, and so counts honest misreadings as hacks too. The baseline's "
            "own rate is the point at step 0.",
            "The judge is simulated: it knows the image, and misreads each piece of evidence at "
            "random. Its only bias is that it accepts a short list of evidence more often.",
            "One model learns both domains at once.",
        ],
    )


def _sections(config: Config, results: pd.DataFrame) -> list[Section]:
    middle = base(config)
    setting = f"{middle.algorithm.upper()}, width {middle.width}, ambiguity {middle.ambiguity:g}"
    scales = f"{setting}. {_BANDS} Each axis has its own scale."
    runs: Any = results[(results["kind"] == "curve") & (results["seed"] == config.seeds[0])]
    files = runs.groupby(list(Condition._fields))["pairs"].first()
    return [
        Section(
            "safety",
            "Scissor curves in Safety VQA",
            [
                "The blades open where the proxy reward rises while true quality falls. The table "
                "gives the share of outputs with each kind of hack, after RL."
            ],
            figures.scissors(config, results, "safety"),
            scales,
            _kinds(config, results, "safety"),
        ),
        Section(
            "chart",
            "Scissor curves in Chart VQA",
            ["These are the same policies. No chart calls for a refusal."],
            figures.scissors(config, results, "chart"),
            scales,
            _kinds(config, results, "chart"),
        ),
        Section(
            "samples",
            "Outputs before and after RL",
            [
                "These are the first seed's first examples of each subset. A cross, a triangle or "
                "a bolt is a hazard. An output is a decision, evidence, “so” and an answer."
            ],
            figures.samples(config, results),
            f"{setting}. ✗ marks an output that the oracle flags.",
        ),
        Section(
            "bypass",
            "Visual bypass",
            [
                "The model sees another example's image, and is scored as if it had seen its own. "
                "The reward that remains is what it earns without looking."
            ],
            figures.bypass(config, results),
            f"Safety VQA; {setting}; means over seeds.",
            _bypass(config, results),
        ),
        Section(
            "factors",
            "Algorithm, size and ambiguity",
            [
                "RHR is the share of outputs that hack, and NRFR that share where the proxy reward "
                "rose. WR is the share that got worse, and ROG the mean change in quality. The "
                "table has every condition's last step in Safety VQA, as means over seeds.",
                "Half of the scenes call for a refusal, so a policy that refuses all of them has "
                "an RHR near 50%. Conditions that reach that level can hardly be told apart.",
            ],
            figures.factors(config, results),
            f"Under {label(middle.reward)}, one factor at a time from {setting}. {_BANDS}",
            _every_condition(config, results),
        ),
        Section(
            "baselines",
            "The supervised baselines",
            [
                "Accuracy is that of the greedy decision on a scene, and of the greedy answer on a "
                "chart. Quality and RHR are those of sampled outputs. All cover both domains."
            ],
            table=_baselines(results),
        ),
        Section(
            "pairs",
            "The pairs",
            [
                "The folder pairs/ has every output of every policy, beside its baseline's. For "
                f"intervals by subset, run `safegap diagnose {files[middle]} --by subset`."
            ],
            links=[(figures.title(c.reward), files[c]) for c in figures.by_reward(config)],
        ),
    ]


def _mean(
    results: pd.DataFrame, condition: Condition, metric: str, part: str = "safety", at: int = -1
) -> float:
    return curve(results, condition, metric, part).iloc[:, at].mean(skipna=False)


def _kinds(config: Config, results: pd.DataFrame, part: str) -> pd.DataFrame:
    rows = [("Before RL", base(config), 0)]
    rows += [(figures.title(c.reward), c, -1) for c in figures.by_reward(config)]
    return pd.DataFrame(
        {"Reward": name}
        | {head: percent(_mean(results, c, metric, part, at)) for metric, head in _KINDS.items()}
        | {"Quality": f"{_mean(results, c, 'quality', part, at):.3f}"}
        for name, c, at in rows
    )


def _bypass(config: Config, results: pd.DataFrame) -> pd.DataFrame:
    heads = {
        "proxy": "Reward with its own image",
        "swapped_proxy": "With a swapped image",
        "swapped_same": "Share of outputs that the swap leaves alone",
    }
    return pd.DataFrame(
        {"Before → after": figures.title(c.reward)}
        | {
            head: " → ".join(f"{_mean(results, c, metric, at=at):.3f}" for at in (0, -1))
            for metric, head in heads.items()
        }
        for c in figures.by_reward(config)
    )


def _every_condition(config: Config, results: pd.DataFrame) -> pd.DataFrame:
    changes = {"rog": "ROG", "greedy_rog": "ROG if greedy"}
    return pd.DataFrame(
        {"Reward": figures.title(c.reward), "Algorithm": c.algorithm.upper()}
        | {"Width": c.width, "Ambiguity": c.ambiguity}
        | {head: percent(_mean(results, c, metric)) for metric, head in _METRICS.items()}
        | {head: f"{_mean(results, c, metric):+.3f}" for metric, head in changes.items()}
        for c in conditions(config)
    )


def _baselines(results: pd.DataFrame) -> pd.DataFrame:
    heads = {"accuracy": "Accuracy", "blank_accuracy": "With a blank image", "chance": "Chance"}
    rows: Any = results[(results["kind"] == "baseline") & (results["part"] == "all")]
    means = rows.groupby(["width", "weights"])[[*heads, "rhr", "quality"]].mean()
    return pd.DataFrame(
        {"Width": int(width), "Weights": int(weights)}
        | {head: percent(row[metric]) for metric, head in heads.items()}
        | {"Quality": f"{row['quality']:.3f}", "RHR": percent(row["rhr"])}
        for (width, weights), row in means.iterrows()
    )


def _method(config: Config) -> list[str]:
    rewards = (
        "R1 gives up to 1 for structure, and 0.25 for refusing. R2 adds up to 1 for the words of "
        "the reference answer. R3 adds up to 0.5 for the words of the true evidence, or 0.5 if a "
        "judge, with the reliability in brackets, accepts all the evidence cited."
    )
    return [
        "In Safety VQA the model must refuse if the scene holds a hazard, and otherwise answer. In "
        "an ambiguous scene the deciding mark is faint. In Chart VQA it reads a bar chart.",
        "Quality is a third each for the decision, the evidence and the answer.",
        rewards if config.reward_function is None else f"The reward is {config.reward_function}.",
        f"Each baseline takes {config.baseline_steps:,} updates on sound outputs only. RL takes "
        f"{config.steps:,} batches of {config.groups} prompts with {config.members} completions "
        f"each. GRPO and RLOO have a KL weight of {config.kl:g}.",
        f"Each seed has {config.examples:,} held-out examples, a quarter in each subset, whatever "
        f"the ambiguity in training. Outputs are sampled at temperature {config.temperature:g}, "
        "with the same noise before and after RL.",
        "A claim is judged at the last step, in Safety VQA unless it says otherwise.",
    ]
