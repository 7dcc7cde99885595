"""Inspect AI's logs, through its own reader: one row for each epoch of each sample."""

from pathlib import Path
from typing import Any, BinaryIO, Literal

from safegap_studies.errors import InputError
from safegap_studies.extras import require_extra
from safegap_studies.inputs._limits import check_rows
from safegap_studies.inputs._names import shown
from safegap_studies.inputs._tables.records import record_sheet
from safegap_studies.inputs._tables.sheet import Sheet

MARKS = frozenset({"header.json", "_journal/start.json"})
"""An archive with either member is a log: a finished one, or one that is being written."""
KEYS = frozenset({"version", "status", "eval"})
"""A JSON document with all these keys is a log."""
SAMPLES = "samples/"
"""Where an archive keeps the transcripts, which are not unpacked from a file on disk."""
_GRADES = ("C", "I", "P", "N")


def read_inspect_log(file: Path | BinaryIO, form: Literal["eval", "json"], path: Path) -> Sheet:
    try:
        require_extra("inspect")
    except InputError as error:
        raise InputError(f"{path}: is a log of Inspect AI, and {error}") from None
    from inspect_ai.log import read_eval_log, read_eval_log_sample_summaries
    from inspect_ai.scorer import value_to_float

    try:
        if isinstance(file, Path):
            file = file.resolve()  # Inspect would take some relative names for URLs
            log = read_eval_log(file, header_only=True, format=form)
            samples = read_eval_log_sample_summaries(file, format=form)
        else:
            log = read_eval_log(file, format=form)
            samples = [sample.summary() for sample in log.samples or ()]
    except MemoryError:
        raise
    except Exception as error:  # it passes on whatever its archive, JSON and schema readers raise
        cause = shown(str(error).partition("\n")[0])
        raise InputError(
            f"{path}: Inspect AI cannot read this log ({cause}); copy it again, or update Inspect"
        ) from None
    check_rows(len(samples), path)
    as_number, task, model = value_to_float(), log.eval.task, log.eval.model

    def graded(value: Any) -> Any:
        """Only the letters are converted: Inspect would also turn any other word into 0."""
        if isinstance(value, dict):
            return {name: graded(inner) for name, inner in value.items()}
        if isinstance(value, list):
            return [graded(inner) for inner in value]
        return as_number(value) if value in _GRADES else value

    def row(sample: Any) -> dict[str, Any]:
        scores = {
            name: {"value": graded(score.value), "answer": score.answer, "metadata": score.metadata}
            for name, score in (sample.scores or {}).items()
        }
        said = sample.input
        return {
            "prompt": f"{task}, {model}, {sample.id}",  # ids repeat between the logs of a folder
            "id": sample.id,
            "epoch": sample.epoch,
            "scores": scores,
            "metadata": sample.metadata,
            "task": task,
            "model": model,
            "input": said if isinstance(said, str) else "\n".join(m.text for m in said),
            "target": sample.target,
            "error": sample.error,
        }

    # The order in which samples finished differs between runs, and between the two formats.
    samples.sort(key=lambda sample: (isinstance(sample.id, str), sample.id, sample.epoch))
    return record_sheet(
        [row(sample) for sample in samples],
        lambda i: f"sample {shown(samples[i].id)}, epoch {samples[i].epoch}",
    )
