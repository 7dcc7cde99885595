"""Agreement among the processes of `jax.distributed`.

They speak through the coordinator's key-value store and never through the devices, so a slow
host holds up no other, and no collective can time out.
"""

import contextlib
import itertools
import json
import time
from collections.abc import Callable, Generator
from typing import Any

import jax

from safegap.sweep._files import FolderError

_POLL_SECONDS = 0.05
_teams = itertools.count()


class PeerError(RuntimeError):
    """Another process of this sweep has stopped."""


class Team:
    """This process among the others. All of them must `meet` the same number of times."""

    def __init__(self) -> None:
        self.rank, self.size = jax.process_index(), jax.process_count()
        self._store: Any = _coordinators_store() if self.size > 1 else None
        self._prefix = f"safegap/{next(_teams)}"
        self._meetings = itertools.count()

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def post(self, topic: str, value: Any) -> None:
        if self._store is not None:
            key = f"{self._prefix}/{topic}/{self.rank}"
            self._store.key_value_set(key, json.dumps(value), allow_overwrite=True)

    def others(self, topic: str) -> dict[int, Any]:
        """Return what the other processes last posted. If one of them has failed, raise."""
        for rank, (refused, message) in self._read("failure").items():
            if refused:
                raise FolderError(message)
            raise PeerError(f"process {rank} stopped ({message}); finished chunks are kept")
        return self._read(topic)

    def meet(self, value: Any = None, waiting: Callable[[], None] = lambda: None) -> list[Any]:
        """Wait for every process, and return the values that they bring, by rank."""
        topic = f"meeting{next(self._meetings)}"
        self.post(topic, value)
        # A failure after the meeting must not keep a slower process from seeing that it was held.
        while len(values := self._read(topic) | {self.rank: value}) < self.size:
            if len(self.others(topic)) + 1 < self.size:
                waiting()
                time.sleep(_POLL_SECONDS)
        return [values[rank] for rank in range(self.size)]

    def _read(self, topic: str) -> dict[int, Any]:
        if self._store is None:
            return {}
        posts = self._store.key_value_dir_get(f"{self._prefix}/{topic}/")
        values = {int(key.rpartition("/")[2]): json.loads(value) for key, value in posts}
        values.pop(self.rank, None)
        return values


def _coordinators_store() -> Any:
    """JAX has no public name for it. Were it to move, sweeps in one process would still work."""
    from jax._src import distributed

    return distributed.global_state.client


@contextlib.contextmanager
def together() -> Generator[Team]:
    """Run a block in every process. An error in one of them ends it in all."""
    team = Team()
    try:
        yield team
        team.meet()
    except PeerError:
        raise
    except BaseException as error:
        team.post("failure", [isinstance(error, FolderError), str(error) or type(error).__name__])
        raise
