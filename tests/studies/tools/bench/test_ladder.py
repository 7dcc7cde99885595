"""Batch sizes on modelled devices, and on a real one that runs out of memory."""

import dataclasses

import jax
import pytest

from safegap_studies.tools.bench import device, series
from safegap_studies.tools.bench.config import PRESETS
from safegap_studies.tools.bench.kernels.solvers import SOLVERS
from safegap_studies.tools.bench.ladder import next_batch

QUICK = PRESETS["quick"]
GROWING = dataclasses.replace(PRESETS["smoke"], largest_batch=256, call_seconds=1e9)


def climb(latency, rate, *, wide, fits=2**40, pairs=False):
    batch, batches, seconds = 2 if pairs else 1, [], []
    while batch is not None:
        batches.append(batch)
        seconds.append(latency + batch ** (1 + pairs) / rate)
        batch = next_batch(batch, seconds, fits, QUICK, wide=wide, pairs=pairs)
    return batches, seconds


@pytest.mark.parametrize(
    ("latency", "rate", "wide", "pairs"),
    [
        (3e-5, 2e6, False, False),  # a CPU
        (3e-5, 1e3, False, False),  # the same on large plants
        (1e-4, 1e9, False, True),
        (2e-5, 1e9, True, False),  # one fused kernel on a GPU
        (0.3, 1e6, True, False),  # thousands of launches on one
        (1e-3, 1e11, True, True),
    ],
)
def test_any_device_is_filled_in_a_few_steps_and_no_call_runs_away(latency, rate, wide, pairs):
    batches, seconds = climb(latency, rate, wide=wide, pairs=pairs)
    assert latency / seconds[-1] <= 1 / 8
    assert seconds[-1] < (10 if wide else 1)
    assert len(batches) <= 7
    assert not wide or batches[-1] >= 2**16


def test_a_batch_stops_at_the_last_power_of_two_that_fits():
    assert climb(2e-5, 1e9, wide=True, fits=20_000)[0] == [1, 16, 256, 4096, 16384]


@pytest.mark.parametrize("room", ["device_room", "host_room"])
def test_a_series_keeps_within_the_memory_that_is_free(monkeypatch, room):
    monkeypatch.setattr(device, room, lambda: 10_000)
    last = series.series("dlyap", SOLVERS["dlyap"], 2, "float64", GROWING)[-1]
    assert last.bytes_per_task == 3 * 4 * 8 + 1
    assert 16 < last.batch <= 10_000 / last.bytes_per_task


@pytest.mark.parametrize(
    ("message", "least", "failures"),
    [
        ("RESOURCE_EXHAUSTED: no room", 16, [None]),
        ("RESOURCE_EXHAUSTED: no room", 1, ["the call failed: RESOURCE_EXHAUSTED: no room"]),
        ("INTERNAL: no kernel\nmore", 16, [None, "the call failed: INTERNAL: no kernel"]),
    ],
)
def test_running_out_of_memory_ends_a_series_and_other_errors_fail_it(message, least, failures):
    def call(A, Q):
        if len(A) >= least:
            raise jax.errors.JaxRuntimeError(message)
        return SOLVERS["dlyap"].call(A, Q)

    kernel = dataclasses.replace(SOLVERS["dlyap"], call=call)
    rows = series.series("dlyap", kernel, 2, "float64", GROWING)
    assert [row.failure for row in rows] == failures
    assert [row.checked for row in rows] == [failure is None for failure in failures]
