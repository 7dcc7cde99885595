"""An intact file that the process may not hold is refused for that reason."""

import contextlib
import sys

import numpy as np
import psutil
import pytest

from safegap_studies.errors import InputError
from safegap_studies.inputs import _arrays, read_arrays

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces ulimit -v")

SHAPE, SPARE_BYTES = (2**13, 2**13), 2**28  # 0.54 GB in float64, and 0.27 GB


@contextlib.contextmanager
def little_address_space():
    process = psutil.Process()
    before = process.rlimit(psutil.RLIMIT_AS)
    process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + SPARE_BYTES, before[1]))
    try:
        yield
    finally:
        process.rlimit(psutil.RLIMIT_AS, before)


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    path = tmp_path_factory.mktemp("large") / "tasks.npz"
    np.savez_compressed(path, Q=np.zeros(SHAPE, bool))
    return read_arrays(path)


def test_the_refusal_quotes_what_the_limit_leaves(archive):
    message = r"needs about 0\.60 GB.* 0\.2\d GB is available under `ulimit -v`.*raise that limit"
    with little_address_space(), pytest.raises(InputError, match=message):
        archive.get("Q")


def test_a_failed_allocation_is_not_called_damage(archive, monkeypatch):
    monkeypatch.setattr(_arrays, "check_memory", lambda *_: None)
    with little_address_space(), pytest.raises(InputError, match=r"does not fit.*ulimit -v"):
        archive.get("Q")


def test_a_file_too_large_to_map_names_the_limit(tmp_path):
    np.lib.format.open_memmap(tmp_path / "tasks.npy", "w+", float, SHAPE)
    stored = read_arrays(tmp_path / "tasks.npy").get("")
    with little_address_space(), pytest.raises(InputError, match=r"does not fit.*ulimit -v"):
        stored[:1]
    assert not stored[:1].any()
