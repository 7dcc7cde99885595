"""What the command line sets up before it computes."""

import os
import subprocess
import sys

import pytest

COMPUTE = """
import jax
from safegap_studies.cli.runtime import start_jax
start_jax()
hits = []
jax.monitoring.register_event_listener(lambda name, **_: hits.append(name.endswith("cache_hits")))
print(jax.jit(lambda x: 2 * x)(21), sum(hits))
"""


def python(code, **environment):
    inherited = {
        name: value for name, value in os.environ.items() if "COMPILATION_CACHE" not in name
    }
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, env=inherited | environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()[-1]


@pytest.mark.slow
def test_compiled_code_is_kept_and_a_damaged_entry_is_replaced(tmp_path):
    def compute():
        always = {"JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
        return python(COMPUTE, XDG_CACHE_HOME=str(tmp_path), **always)

    assert compute() == "42 0"
    (entry,) = (tmp_path / "safegap").iterdir()
    os.truncate(entry, entry.stat().st_size // 2)
    assert [compute(), compute()] == ["42 0", "42 1"]


def test_a_cache_that_cannot_be_made_stops_nothing():
    assert python(COMPUTE, XDG_CACHE_HOME=os.devnull) == "42 0"


def test_help_imports_nothing_heavy():
    code = """
import contextlib, sys
from safegap_studies.cli import main
with contextlib.suppress(SystemExit):
    main(["sweep", "--help"])
print({"jax", "numpy", "pandas", "pyarrow", "matplotlib"} & set(sys.modules))
"""
    assert python(code) == "set()"


def test_ctrl_c_in_a_garbage_collection_callback_is_not_lost():
    code = """
import gc, signal, time
from safegap_studies.cli.runtime import start_jax
signal.signal(signal.SIGINT, signal.default_int_handler)
start_jax()
once = [signal.SIGINT]
gc.callbacks.append(lambda *_: once and signal.raise_signal(once.pop()))
try:
    gc.collect()
    for _ in range(2000):
        time.sleep(0.01)
except KeyboardInterrupt:
    print("interrupted")
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (130, "interrupted\n", "")
