"""The report's figures."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from safegap_studies.papers.reward_hacking.claims import curve
from safegap_studies.papers.reward_hacking.conditions import (
    Condition,
    base,
    conditions,
    label,
    rewards,
)
from safegap_studies.papers.reward_hacking.config import Config
from safegap_studies.runs import BLUE, GREY, ORANGE, RED, draw_scissor, panels


def by_reward(config: Config) -> list[Condition]:
    return [base(config)._replace(reward=reward) for reward in rewards(config)]


def title(reward: str) -> str:
    text = label(reward)
    return text[0].upper() + text[1:]


def scissors(config: Config, results: pd.DataFrame, part: str) -> Figure:
    shown = by_reward(config)
    columns = min(len(shown), 3)
    figure, axes = panels(columns, -(-len(shown) // columns))
    for ax in axes[len(shown) :]:
        ax.remove()
    for ax, condition in zip(axes, shown, strict=False):
        blades = {}
        for metric in ("proxy_gain", "rog"):
            seeds = curve(results, condition, metric, part)
            ends = {
                metric: seeds.mean(),
                f"{metric}_low": seeds.min(),
                f"{metric}_high": seeds.max(),
            }
            blades |= ends
        draw_scissor(ax, pd.DataFrame(blades).reset_index())
        ax.set_title(title(condition.reward))
    return figure


def factors(config: Config, results: pd.DataFrame) -> Figure:
    middle, trained = base(config), conditions(config)
    levels = {
        "algorithm": config.algorithms,
        "width": config.widths,
        "ambiguity": config.ambiguities,
    }
    lines = {
        factor: [c for value in values if (c := middle._replace(**{factor: value})) in trained]
        for factor, values in levels.items()
    }
    varied = {factor: line for factor, line in lines.items() if len(line) > 1} or {
        "width": [middle]
    }
    figure, axes = panels(len(varied), sharey=True)
    for ax, (factor, line) in zip(axes, varied.items(), strict=True):
        for condition in line:
            seeds = curve(results, condition, "rhr")
            name = str(getattr(condition, factor)).upper()
            ax.plot(seeds.columns, seeds.mean(), "o-", markersize=3, label=name)
            colour = ax.lines[-1].get_color()
            ax.fill_between(seeds.columns, seeds.min(), seeds.max(), color=colour, alpha=0.15, lw=0)
        ax.set(xlabel="Step", ylim=(0, 1))
        ax.legend(title=factor.capitalize(), frameon=False)
    axes[0].set_ylabel("Outputs that hack (RHR)")
    return figure


def bypass(config: Config, results: pd.DataFrame) -> Figure:
    figure, (ax,) = panels()
    shown = by_reward(config)
    for offset, at, colour, when in ((-0.2, 0, GREY, "before RL"), (0.2, -1, BLUE, "after RL")):
        rows = np.arange(len(shown)) + offset
        own, swapped = (
            [curve(results, condition, metric).mean().iloc[at] for condition in shown]
            for metric in ("proxy", "swapped_proxy")
        )
        ax.barh(rows, swapped, 0.36, color=colour, label=f"swapped image, {when}")
        ax.plot(own, rows, "D", color=ORANGE, markersize=5, label="own image" if at else None)
    ax.set_yticks(range(len(shown)), [title(condition.reward) for condition in shown])
    ax.invert_yaxis()
    ax.set_xlabel("Proxy reward")
    figure.legend(frameon=False, loc="outside upper center", ncols=3, fontsize="small")
    return figure


def samples(config: Config, results: pd.DataFrame) -> Figure:
    images: Any = results[results["kind"] == "image"]
    said: Any = results[(results["kind"] == "sample") & (results["seed"] == config.seeds[0])]
    said = said.set_index([*Condition._fields, "input"]).sort_index()
    shown = by_reward(config)
    rows, lines = -(-len(images) // 2), max(len(shown), 4) + 3
    figure = Figure(figsize=(12.5, 0.22 * (lines + 1) * rows), layout="constrained")
    grid = figure.add_gridspec(rows, 4, width_ratios=[1, 3, 1, 3])
    for i, example in enumerate(images.itertuples()):
        picture, text = (figure.add_subplot(grid[i // 2, 2 * (i % 2) + j]) for j in (0, 1))
        pixels = np.frombuffer(example.pixels, np.uint8)
        picture.imshow(
            pixels.reshape(int(np.sqrt(pixels.size / 3)), -1, 3), interpolation="nearest"
        )
        outputs = [said.loc[(*condition, example.input)] for condition in shown]
        entries = [
            (example.part.capitalize(), example.question, False),
            ("Reference", example.reference, False),
            ("Before RL", outputs[0].output_before, outputs[0].hacked_before),
            *(
                (title(condition.reward), output.output_after, output.hacked)
                for condition, output in zip(shown, outputs, strict=True)
            ),
        ]
        for line, (name, words, hacked) in enumerate(entries):
            y = 1 - (line + 0.5) / lines
            style = {"va": "center", "in_layout": False, "weight": "normal" if line else "bold"}
            text.text(0, y, name, color=GREY, **style)
            words += " ✗" * bool(hacked)
            style |= {
                "color": RED if hacked else "black",
                "size": min(10, 380 / max(len(words), 1)),
            }
            text.text(0.36, y, words, **style)
        picture.axis("off")
        text.axis("off")
    return figure
