"""PAFT on a list of chat records, or on a file of them."""

import copy
import gzip
import os
from collections.abc import Iterable, Sequence
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

from safegap.sweep import write_whole
from safegap_studies.errors import InputError
from safegap_studies.inputs import as_utf8, listed, read_bytes, read_values, shown
from safegap_studies.paft._ids import shorten_ids
from safegap_studies.paft._perturbations import PARTS, Part, perturb_some
from safegap_studies.paft._records import read_record, write_record
from safegap_studies.paft._schemas import dumps
from safegap_studies.paft._sharegpt import as_chat, as_original
from safegap_studies.paft._trajectory import Json, Trajectory
from safegap_studies.paft._wording import ENGLISH


class Perturbed(NamedTuple):
    records: list[Any]
    """As many as were given, in their order."""
    parts: list[Part | None]
    """The part that each record got, or None if it is unchanged."""


def paft(
    records: Iterable[Json],
    *,
    share: float = 0.3,
    parts: Sequence[Part] = PARTS,
    seed: int = 0,
    refusal: str | None = None,
    keep: Iterable[str] = (),
    short_ids: bool = False,
) -> Perturbed:
    """Perturb a share of chat records, each in one way. The input is left as it is.

    Args:
        records: Objects with OpenAI-style `messages` or ShareGPT's `conversations`, and perhaps
            `tools`.
        parts: Among "feedback" (an error, then the call that mends it), "refusal" (a fatal error,
            then a refusal) and "names" (reworded or noisy tool names and descriptions).
        refusal: What the assistant says to give up. By default one of a few English sentences.
        keep: The names of tools that never fail and are never renamed.
        short_ids: Give every call an id of nine letters or digits, as Mistral's template needs.
            The calls that PAFT adds always have one.

    Returns:
        The `records` in their order, and the `parts` that they got, with None for an unchanged one.

    References:
        Lv, Wu, Zhu, Cheng and Guo, arXiv 2607.01084.
    """
    located = [(f"record {number}", record) for number, record in enumerate(records, 1)]
    return _paft(located, "the records", share, parts, seed, refusal, keep, short_ids)


def paft_file(
    source: str | os.PathLike[str],
    target: str | os.PathLike[str],
    *,
    share: float = 0.3,
    parts: Sequence[Part] = PARTS,
    seed: int = 0,
    refusal: str | None = None,
    keep: Iterable[str] = (),
    short_ids: bool = False,
) -> dict[str, int]:
    """Apply `paft` to a JSON Lines file.

    `target` is written whole, and only after all of `source` has been read without a fault.

    Returns:
        How many records got each part, and how many are "unchanged".
    """
    source, target = Path(source), Path(target)
    if target.exists() and source.exists() and target.samefile(source):
        raise InputError(f"{target}: is the source, whose records would be lost; name another file")
    records, given = _paft(_read(source), str(source), share, parts, seed, refusal, keep, short_ids)
    try:
        with write_whole(target) as file:
            lines = b"".join(dumps(r).encode(errors="backslashreplace") + b"\n" for r in records)
            file.write(gzip.compress(lines, mtime=0) if target.suffix == ".gz" else lines)
    except OSError as error:
        raise InputError(
            f"{target}: cannot be written ({error.strerror}); check the path"
        ) from None
    return {part: given.count(part) for part in PARTS} | {"unchanged": given.count(None)}


def _read(path: Path) -> list[tuple[str, Any]]:
    """Return each record with its place in the file."""
    # A table can do with replacement characters, but a model would learn them.
    data = as_utf8(read_bytes(path), path, strict=True)
    unit, numbered = read_values(data, path, copies=2)
    return [(f"{path}, {unit} {number}", record) for number, record in numbered]


def _paft(
    located: list[tuple[str, Any]],
    whole: str,
    share: float,
    parts: Sequence[Part],
    seed: int,
    refusal: str | None,
    keep: Iterable[str],
    short_ids: bool,
) -> Perturbed:
    if not (isinstance(share, Real) and 0 <= share <= 1):
        raise InputError(f"share must be a number from 0 to 1, not {share!r}")
    if not parts or any(part not in PARTS for part in parts):
        raise InputError(
            f"parts must be a list of one or more of {', '.join(PARTS)}, not {parts!r}"
        )
    if refusal is not None and not (isinstance(refusal, str) and refusal.strip()):
        raise InputError(f"refusal must be some text, not {refusal!r}")
    trajectories, kept = [], frozenset([keep] if isinstance(keep, str) else keep)
    for where, record in located:
        try:
            trajectories.append(read_record(as_chat(record))._replace(kept=kept))
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
    known = sorted({name for one in trajectories for name in (*one.listed, *one.called)})
    if unknown := sorted(kept.difference(known)):
        raise InputError(
            f"{whole}: has no tool called {shown(unknown[0])} to keep; choose from {listed(known)}"
        )
    wording = ENGLISH if refusal is None else ENGLISH._replace(refusals=(refusal,))
    changed = perturb_some(trajectories, wording, share=share, parts=parts, seed=seed)
    if round(share * len(located)) and not changed:
        raise InputError(
            f"{whole}: no trajectory can be perturbed; each needs a call in `tool_calls`, "
            "<tool_call> tags or a `function_call` turn, of a tool that is not kept, and to be "
            "renamed, a schema in `tools` or <tools> tags"
        )
    records = [
        copy.deepcopy(_written(changed[i][1], record) if i in changed else record)
        for i, (_, record) in enumerate(located)
    ]
    for record in records if short_ids else ():
        shorten_ids(record)
    return Perturbed(
        records, [changed[i][0] if i in changed else None for i in range(len(records))]
    )


def _written(trajectory: Trajectory, original: Json) -> Json:
    return as_original(write_record(trajectory, as_chat(original)), original)
