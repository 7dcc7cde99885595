"""The study's report."""

from typing import Any

import numpy as np
import pandas as pd

from safegap_studies.papers.lq_imitation import figures, solver_student
from safegap_studies.papers.lq_imitation.arms import SAMPLES, Arm
from safegap_studies.papers.lq_imitation.claims import PUBLISHED, SUBOPTIMAL, rows_of
from safegap_studies.papers.lq_imitation.config import Config
from safegap_studies.runs import Page, Section, mean_interval, number, with_interval

_SOURCE = (
    "Slutzky, Alexander, Slor, Nagel and Cohen, “Why Does Agentic Safety Fail to Generalize "
    "Across Tasks?”, arXiv 2605.06992: the linear rows of Table 1."
)


def describe(config: Config, results: pd.DataFrame) -> Page:
    safe = rows_of(results, Arm("infinite", "certified"))
    norms = np.concat(list(safe["norms"]))
    lead = (
        f"On unseen tasks, students of the certified H∞ teacher have {_typical(safe['ratio'])} "
        f"times the error of students of LQR at equal budget, and {_typical(safe['equal_ratio'])} "
        f"times at equal training error. {np.isfinite(norms).mean():.1%} of their loops are "
        f"stable, and {np.mean(norms > SUBOPTIMAL):.0%} miss the least H∞ norm by over 1%."
    )
    title = "Imitating safe and unsafe linear controllers"
    method = _method(config, int(safe["dropped"].sum()))
    return Page(title, lead, _sections(results), _SOURCE, method, _differences(config))


def _sections(results: pd.DataFrame) -> list[Section]:
    teachers = list(results["teacher"].unique())
    plain = [Arm(sample, teacher) for sample in SAMPLES for teacher in teachers]
    remedies = [
        *(Arm("infinite", "certified", kind) for kind in ("plain", "given γ", "predicts γ")),
        *(Arm("finite", "certified", kind) for kind in ("plain", "given γ")),
    ]
    fewer = [
        Arm("infinite", "certified", share=share) for share in sorted(results["share"].unique())
    ]
    solver = rows_of(results, Arm("infinite", "certified", "predicts γ"))
    finite = rows_of(results, Arm("finite", "certified"))
    return [
        Section(
            "errors",
            "The students' errors",
            [
                "With the infinite sample a student learns each task's whole gain. With the finite "
                "one it sees the action at five states. A ratio is the error on unseen tasks over "
                f"that of the LQR student; the paper's are {PUBLISHED['infinite']:.0f} and "
                f"{PUBLISHED['finite']:.0f}."
            ],
            figures.curves(results),
            "Solid: unseen tasks. Dotted: training data. Geometric means over the seeds.",
            _table(results, plain, ("sample", "teacher"), _errors),
        ),
        Section(
            "causes",
            "More tasks, and steeper teachers",
            [
                "These students learn whole gains. The table is for the certified teacher.",
                "A student that is too small or too briefly trained to fit its tasks has much the "
                "same error on unseen ones, so the ratio at equal training error is then near 1. "
                "The rows with a low training error show what remains once it does fit them.",
            ],
            figures.causes(results),
            "Small dots on the left, and all dots on the right, are seeds. Dotted: training error.",
            _table(results, fewer, (), _by_tasks),
        ),
        Section(
            "remedies",
            "A smoother description of the task",
            [
                "The certified gain depends on Q directly and through the least γ. One student is "
                "given log γ beside Q, which takes a solve for each new task. Another learns log γ "
                "alone and hands it to the solver, with a margin chosen on the training tasks: "
                f"{', '.join(f'{margin:.1%}' for margin in solver['margin'])} for the seeds here. "
                f"The solver refused that level on {solver['retried'].mean():.1%} of unseen tasks, "
                f"which got a margin of {solver_student.RETRY_MARGIN:.0%} or else LQR."
            ],
            table=_table(results, remedies, ("sample", "student"), _remedy),
        ),
        Section(
            "loops",
            "The students in closed loop",
            [
                "Each student's gain closes the loop of unseen tasks. Its H∞ norm is divided by "
                "the least that any state feedback achieves, so 1 is the best possible.",
                "A student of the finite sample is not linear in the state. These figures are for "
                "the gain that fits it best on standard normal states, and do not certify the "
                "network itself. For the certified teacher, that fit's error is "
                f"{_typical(finite['nonlinearity'])}.",
            ],
            figures.loops(results),
            "All seeds' tasks together. Lower is more robust.",
            _table(results, list(dict.fromkeys(plain + remedies)), Arm._fields[:3], _loop),
        ),
    ]


def _table(results: pd.DataFrame, arms: list[Arm], names: Any, cells: Any) -> pd.DataFrame:
    return pd.DataFrame(
        {name.capitalize(): getattr(arm, name) for name in names} | cells(rows_of(results, arm))
        for arm in arms
    )


def _errors(rows: Any) -> dict[str, str]:
    return {
        "Training": _typical(rows["train"]),
        "New states": _typical(rows["seen"]),
        "Unseen tasks": _typical(rows["unseen"]),
    } | _ratios(rows)


def _ratios(rows: Any) -> dict[str, str]:
    return {
        f"Ratio, equal {what}": with_interval(*mean_interval(rows[column], geometric=True))
        for what, column in (("budget", "ratio"), ("training error", "equal_ratio"))
    }


def _by_tasks(rows: Any) -> dict[str, str]:
    return {
        "Training tasks": number(round(rows["tasks"].mean())),
        "Training": _typical(rows["train"]),
        "Unseen tasks": _typical(rows["unseen"]),
    } | _ratios(rows)


def _remedy(rows: Any) -> dict[str, str]:
    return {
        "Lipschitz estimate in its input": _typical(rows["lipschitz"]),
        "Training": _typical(rows["train"]),
        "Unseen tasks": with_interval(*mean_interval(rows["unseen"], geometric=True)),
    }


def _loop(rows: Any) -> dict[str, str]:
    norms, teacher = (np.concat(list(rows[column])) for column in ("norms", "teacher_norms"))
    return {
        "Unstable": f"{np.isinf(norms).sum():,} of {len(norms):,}",
        "No norm": f"{np.isnan(norms).sum():,}",
        "Teacher's median": f"{np.nanmedian(teacher):.3f}",
        "Median": f"{np.nanmedian(norms):.3f}",
        "Worst": number(np.nanmax(norms)),
        "Over 1.01": f"{np.mean(norms > SUBOPTIMAL):.0%}",
    }


def _typical(per_seed: Any) -> str:
    return number(mean_interval(per_seed, geometric=True)[0])


def _method(config: Config, dropped: int) -> list[str]:
    return [
        f"Each seed draws a plant with {config.n} states and {config.task_count:,} tasks, of which "
        f"80% train. Tasks that any teacher failed to solve are dropped for all: {dropped} here.",
        "An error is the mean squared error over the targets' mean square. Tables give geometric "
        "means over the seeds, with 95% intervals in brackets.",
        "At equal training error, a student and the LQR student are compared where each first "
        "reached the lowest training error that both did.",
        "Lipschitz estimates are the largest difference quotient over the pairs of "
        f"{min(config.lipschitz_tasks, config.task_count):,} tasks, so they are lower bounds.",
    ]


def _differences(config: Config) -> list[str]:
    return [
        f"This run has n = {config.n}, width {config.width:,} and {config.steps:,} updates of "
        f"{config.batch:,} rows. The paper has n = 10, width 2,048 and up to 3,000 epochs.",
        "The paper's safe teacher is not the state-feedback optimum. The certified teacher is. The "
        "published one is rebuilt here, and gives 97% of the gains in the authors' sample.",
        "Inputs and targets are standardised, and the output layer starts at zero. No held-out "
        "error steers the learning rate.",
        "The slacks, the remedies, the closed loops and the verdicts' thresholds are ours.",
    ]
