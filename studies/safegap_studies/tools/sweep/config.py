"""What a sweep of a plant can be told. It imports nothing heavy, so that `--help` is quick."""

import dataclasses
from pathlib import Path
from typing import Annotated, Literal

import tyro
from tyro.constructors import PrimitiveConstructorSpec

from safegap_studies.errors import InputError
from safegap_studies.runs import require


def _count(words: list[str]) -> int:
    value = float(words[0])
    if not value.is_integer():
        raise ValueError("a count is a whole number, such as 10000 or 1e7")
    return int(value)


_Count = Annotated[
    int | None,
    PrimitiveConstructorSpec(
        nargs=1,
        metavar="N",
        instance_from_str=_count,
        is_instance=lambda value: value is None or isinstance(value, int),
        str_from_instance=lambda value: [str(value)],
    ),
]
# A flag that is repeated adds to its values. By default it would replace them without a word.
_Groups = Annotated[
    tuple[tuple[str, ...], ...],
    tyro.conf.UseAppendAction,
    tyro.conf.arg(metavar="NAME=[log:]LOW:HIGH:COUNT ...", help_behavior_hint=""),
]


@dataclasses.dataclass(frozen=True)
class Config:
    vary: _Groups = ()
    """For a model: a grid of its parameters, such as mass=0.5:2:40 drag=log:0.1:1:40."""
    gain: Path | None = None
    """For a model: a file with your own K of u = −K x, to test beside the nominal gains."""
    tasks: Path | None = None
    """A table or array file in which each task has its own Q, A, B, R or D."""
    sample: _Count = None
    """Draw this many tasks: Q = MMᵀ for Gaussian M, with a norm uniform in [0.25, 1]."""
    seed: int = 0
    """The seed of --sample."""
    slack: float | None = None
    """Design the safe controller at (1 + slack) times the least γ. The default is 0, but 0.01 in
    continuous time, where the least γ often needs infinite gain."""
    norms: bool = True
    """Compute the H∞ norm of both closed loops."""
    precision: Literal["auto", "float64", "float32"] = "auto"
    """auto is float64, but float32 on a TPU. float32 also suits a GPU whose float64 is slow."""
    search: bool = True
    """Climb from the worst pairs to steeper ones, where there are too many tasks for all pairs."""
    compare: _Count = None
    """Look for the worst pairs among at most this many tasks. By default, sized to the plant."""
    chunk_size: _Count = None
    """Tasks in each Parquet file. It does not change the results."""
    batch_size: _Count = None
    """Tasks that a device solves at once. It can change the last bits of the results."""
    check_function: bool = True
    """Refuse to resume a sweep that another version of the solvers or of JAX began differently."""

    def __post_init__(self) -> None:
        if (self.tasks is not None) + (self.sample is not None) + bool(self.vary) > 1:
            raise InputError("give either --tasks FILE or --sample N, or --vary for a model")
        require(self, "seed", 0, 2**32 - 1)
        require(self, "slack", 0)
        limits = {"sample": 1, "compare": 2, "chunk_size": 1, "batch_size": 1}
        for field, least in limits.items():
            if getattr(self, field) is not None:
                require(self, field, least, 2**32)
