"""Settings for the tests and the doctests alike."""

import gc
import os
from pathlib import Path

import jax
import pytest

from safegap._control.kernels import backend as loader
from safegap._control.kernels.backend import library
from safegap_studies.runs import prefer_quick_compilation

# These tests spend their time compiling, so XLA optimises only those of them marked `optimised`,
# which cover the precise arithmetic that an optimiser could break.
COMPILE_BOUND = (
    *("core/control/", "core/safegap/", "core/bon/", "test_likelihood", "lipschitz", "test_linear"),
    *("/quadcopter/", "/models/", "/agents/", "/reward_hacking/", "/lq_imitation/", "/best_of_n"),
    *("/tools/sweep/test_command", "/sweep/test_model", "/plants/", "/bench/", "/language/"),
    "/audit/test_decisions",
)

prefer_quick_compilation()
if jax.__version_info__[:2] == (0, 10):  # the workers already fill the cores
    os.environ["XLA_FLAGS"] += " --xla_cpu_parallel_codegen_split_count=1"
jax.config.update("jax_traceback_in_locations_limit", 0)
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_numpy_rank_promotion", "raise")


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the cases marked slow")
    parser.addoption("--kernel", type=Path, help="test this build of the native kernel")


def pytest_configure(config):
    if file := config.getoption("kernel"):
        loader.kernel_file = file.resolve


def pytest_report_header():
    return f"native kernel: {library().detail}"


def pytest_collection_finish():
    # Tracing makes millions of short-lived objects, and each full collection walks every module.
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)


def pytest_runtest_setup(item):
    quick = any(word in item.nodeid for word in COMPILE_BOUND)
    quick = quick and not item.get_closest_marker("optimised")
    jax.config.update("jax_disable_most_optimizations", quick)
    if (slow := item.get_closest_marker("slow")) and not item.config.getoption("slow"):
        case = item.name.partition("[")[2]
        if not slow.args or any(word in case for word in slow.args):
            pytest.skip("slow; `make test-all` runs it")
    if item.get_closest_marker("checkpoint") and not os.environ.get("SAFEGAP_TEST_CHECKPOINT"):
        pytest.skip("this downloads a model, and SAFEGAP_TEST_CHECKPOINT is not set")


@pytest.fixture(scope="session")
def reference_data():
    """The folder of reference cases and public data, which is not part of the project."""
    folder = os.environ.get("SAFEGAP_REFERENCE_DATA")
    if not folder:
        pytest.skip("SAFEGAP_REFERENCE_DATA is not set")
    return Path(folder)


@pytest.fixture(params=["native", "portable"])
def backend(request, monkeypatch):
    """Run a test on each back end."""
    if request.param == "native" and not library().loaded:
        if os.environ.get("SAFEGAP_REQUIRE_NATIVE"):
            pytest.fail(library().detail)
        pytest.skip(library().detail)
    monkeypatch.setenv("SAFEGAP_BACKEND", request.param)
    return request.param


@pytest.fixture(scope="session", autouse=True)
def cache_home(tmp_path_factory):
    """Keep the command line's compilation cache out of the user's home."""
    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder))
        yield folder
