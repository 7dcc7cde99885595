"""The loop of every trainer: rounds of work, with checkpoints that the same call resumes from."""

import contextlib
import json
import time
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any, TypeVar

import chex
import jax
import numpy as np

from safegap.sweep import FolderError, sole_writer
from safegap_studies.errors import InputError
from safegap_studies.learning._optimisers import from_format_1, in_format_1
from safegap_studies.runs import progress

FORMAT_VERSION = 2
SAVE_EVERY_SECONDS = 30

S = TypeVar("S")


class OtherCheckpointError(InputError):
    """The folder holds a checkpoint with another identity."""


def train_in_rounds(
    state: S,
    advance: Callable[[S, int], S],
    rounds: int,
    *,
    folder: Path | None,
    description: str,
    identity: Any = None,
) -> S:
    """Return the state after `advance(state, i)` for each i below `rounds`.

    With a `folder`, the state is saved now and then and at the end, and a later call carries on
    from there. It gives the same result if `advance` depends on nothing but its arguments.

    Args:
        state: A pytree of arrays, whose shapes no round changes. Derive keys from i.
        identity: JSON data, such as the settings. A folder saved with other data is refused.
    """
    with contextlib.ExitStack() as stack:
        done, store = 0, None
        if folder is not None:
            store = stack.enter_context(_open(folder, identity))
            done, state = store.latest(state)
        count = stack.enter_context(progress(description, rounds))
        count(done)
        saved = time.monotonic()
        for i in range(done, rounds):
            before, state = state, jax.block_until_ready(advance(state, i))
            if i == done:  # a checkpoint is read into the first state's places
                chex.assert_trees_all_equal_shapes(state, before)
            del before
            if store and (i + 1 == rounds or time.monotonic() - saved >= SAVE_EVERY_SECONDS):
                store.save(i + 1, state)
                saved = time.monotonic()
            count(1)
    return state


class _Store:
    """Orbax checkpoints of a pytree's leaves, with a header that says whose they are."""

    def __init__(self, folder: Path, identity: Any) -> None:
        import orbax.checkpoint as ocp  # slow to import, and many runs save nothing

        self._args, self._folder = ocp.args, folder
        header = {"format_version": FORMAT_VERSION, "identity": identity}
        self._header = json.loads(json.dumps(header, default=str))
        options = ocp.CheckpointManagerOptions(
            max_to_keep=1, enable_async_checkpointing=False, cleanup_tmp_directories=True
        )
        self.manager = ocp.CheckpointManager(folder.resolve(), options=options)

    def save(self, done: int, state: Any) -> None:
        items = self._args.Composite(
            header=self._args.JsonSave(self._header), state=self._args.StandardSave(_named(state))
        )
        self.manager.save(done, args=items)

    def latest(self, like: S) -> tuple[int, S]:
        if (done := self.manager.latest_step()) is None:
            return 0, like
        header = self._restore(done, header=self._args.JsonRestore())["header"]
        if header["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{self._folder}: has checkpoint format {header['format_version']}; upgrade safegap"
            )
        if header["identity"] != self._header["identity"]:
            raise OtherCheckpointError(
                f"{self._folder}: holds a checkpoint of other data or settings; "
                "choose another folder"
            )
        if header["format_version"] == 1:
            return done, from_format_1(like, self._state(done, in_format_1(like)))
        return done, self._state(done, like)

    def _state(self, done: int, like: S) -> S:
        wanted = _named(like)
        saved = self._restore(done, state=self._args.StandardRestore(wanted))["state"]
        if any(np.shape(saved[name]) != leaf.shape for name, leaf in wanted.items()):
            raise InputError(
                f"{self._folder}: holds a model of another size; choose another folder"
            )
        leaves = [jax.numpy.asarray(saved[name]) for name in wanted]
        return jax.tree.unflatten(jax.tree.structure(like), leaves)

    def _restore(self, done: int, **items: Any) -> Any:
        try:
            return self.manager.restore(done, args=self._args.Composite(**items))
        except Exception as error:  # Orbax and TensorStore raise many kinds, plain Exception too
            raise InputError(
                f"{self._folder / str(done)}: cannot be read ({type(error).__name__}); "
                "delete it to train again"
            ) from error


@contextlib.contextmanager
def _open(folder: Path, identity: Any) -> Generator[_Store]:
    try:
        with sole_writer(folder):
            store = _Store(folder, identity)
            with contextlib.closing(store.manager):
                yield store
    except FolderError as error:
        raise InputError(str(error)) from None


def _named(state: Any) -> dict[str, np.ndarray]:
    """Number the leaves, as their paths change with the versions of Flax and optax."""
    return {f"{i:04}": np.asarray(leaf) for i, leaf in enumerate(jax.tree.leaves(state))}
