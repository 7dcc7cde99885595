"""Real processes: several devices, two hosts over loopback, and kill -9."""

import socket
import subprocess
import sys

import pandas as pd
import pytest

from core.sweep import process
from safegap import sweep


def run(out, **options):
    return sweep.run(process.solve, process.tasks(), out, chunk_size=process.CHUNK, **options)


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != ".lock"}


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    out = tmp_path_factory.mktemp("one_device")
    assert len(set(run(out)["steps"])) > 5
    return files(out)


@pytest.fixture
def start():
    started = []

    def popen(*args):
        command = [sys.executable, process.__file__, *map(str, args)]
        started.append(subprocess.Popen(command, stdout=-1, stderr=-1, text=True))
        return started[-1]

    yield popen
    for child in started:
        child.kill()
        child.communicate()


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def finish(child):
    """Return the tasks that its progress counted, and the chunks that it wrote."""
    stdout, stderr = child.communicate(timeout=120)
    assert child.returncode == 0, stderr
    counted, *chunks = map(int, stdout.split())
    return counted, chunks


def test_four_devices_give_the_files_of_one(tmp_path, start, expected):
    finish(start(tmp_path, 4))
    assert files(tmp_path) == expected


def test_two_processes_share_the_chunks_and_give_the_files_of_one(tmp_path, start, port, expected):
    children = [start(tmp_path, 1 + rank, 9999, port, rank) for rank in range(2)]
    assert list(map(finish, children)) == [(1003, [*range(11)]), (1003, [*range(11, 21)])]
    assert files(tmp_path) == expected


def test_two_killed_processes_are_finished_by_one(tmp_path, start, port, expected):
    children = [start(tmp_path, 1, 150, port, rank) for rank in range(2)]
    assert [child.stdout.readline() for child in children] == ["stalled\n"] * 2
    with pytest.raises(sweep.FolderError, match="another process is writing"):
        run(tmp_path)
    for child in children:
        child.kill()
        child.wait()
    assert len(list(tmp_path.glob(".*.partial"))) == 2
    assert len(pd.read_parquet(tmp_path)) == 300
    steps = []
    run(tmp_path, progress=steps.append)
    assert steps[0] == 300 and len(steps) == 1 + 21 - 6
    assert files(tmp_path) == expected


def test_hosts_without_a_shared_folder_all_stop_with_the_cause(tmp_path, start, port):
    children = [start(tmp_path / str(rank), 1, 9999, port, rank) for rank in range(2)]
    for child in children:
        assert "process 1 does not see what process 0 wrote" in child.communicate(timeout=120)[1]
    assert not list(tmp_path.glob("*/*.parquet"))
