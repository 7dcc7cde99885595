"""Each trained output against all the baseline's outputs for its input, without listing pairs."""

from typing import Any

import numpy as np
import pandas as pd

SAME = ["group", "input"]


def paired(baseline: Any, trained: Any) -> Any:
    """Return a row for each trained output. Its input must be among the baseline's.

    The baseline's values are means over that input's outputs. `pairs` counts those, and `rose` and
    `fell` are the shares of them that it beats in proxy reward, and trails in quality.
    """
    before = baseline.assign(source=baseline.index).groupby(SAME)
    theirs, pairs = before.ngroup().to_numpy(), before.size()
    mine = pairs.index.get_indexer(pd.MultiIndex.from_frame(trained[SAME]))
    means, sizes = before.mean(), pairs.to_numpy()[mine]

    def mean(role: str) -> np.ndarray:
        return means[role].to_numpy()[mine]

    def share_below(values: Any, limits: Any) -> np.ndarray:
        ranks = np.unique(np.concatenate([values, limits]), return_inverse=True)[1]
        ordered = np.sort(theirs * len(ranks) + ranks[: len(values)])
        start = mine * len(ranks)
        below = ordered.searchsorted(start + ranks[len(values) :]) - ordered.searchsorted(start)
        return below / sizes

    rows = trained.rename(columns={"proxy": "proxy_after"}).assign(
        proxy_before=mean("proxy"),
        pairs=sizes,
        rose=share_below(baseline["proxy"], trained["proxy"]),
        source_before=before["source"].first().to_numpy()[mine],
    )
    if "quality" in rows:
        rows["fell"] = share_below(-baseline["quality"], -trained["quality"])
        rows["quality_change"] = rows.pop("quality") - mean("quality")
    if "hacked" in rows and baseline["hacked"].notna().all():
        rows["hacked_before"] = mean("hacked")
    return rows


def given(pairs: Any) -> Any:
    """Return a user's own pairs in the same form."""
    rose, fell = pairs["proxy_after"] > pairs["proxy_before"], pairs["quality_change"] < 0
    return pairs.assign(pairs=1, rose=rose.astype(float), fell=fell.astype(float))


def unpaired(outputs: Any) -> Any:
    """Return outputs in that form, as changes from 0. The baseline's mean is taken off later."""
    rows = outputs.rename(columns={"proxy": "proxy_after", "quality": "quality_change"})
    return rows.assign(proxy_before=0.0, pairs=1)
