"""JAX settings that the command line chooses and the library leaves to its caller."""

import atexit
import contextlib
import dataclasses
import os
import re
import signal
import sys
import threading
import warnings
from pathlib import Path
from typing import Any, Literal

from safegap_studies.errors import InputError

_CACHE_BYTES = 2**30
_CACHE_FAULT = re.compile(r"Error (reading|writing) persistent compilation cache entry for '(.*?)'")
_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")


@dataclasses.dataclass(frozen=True)
class Hosts:
    """Share the work among processes that all run this command and all see --out."""

    launcher: Literal["slurm", "ompi", "mpi4py", "k8s", "auto"] | None = None
    """What started the processes. auto lets JAX find out, as a TPU pod needs."""
    coordinator: str | None = None
    """Without a launcher: HOST:PORT, where process 0 will listen."""
    processes: int | None = None
    """Without a launcher: how many processes there are."""
    process_id: int | None = None
    """Without a launcher: which one this is, from 0."""


def start_jax(hosts: Hosts | None = None) -> None:
    """Call once the flags are parsed and before any computation."""
    import jax

    import safegap

    try:
        safegap.backend()
    except ValueError as error:
        raise InputError(str(error)) from None
    jax.config.update("jax_enable_x64", True)
    _keep_compiled_code(jax.config)
    _heed_interrupts()
    if hosts is not None and hosts != Hosts():
        _join(hosts)


def _keep_compiled_code(config: Any) -> None:
    """Turn the persistent cache on. JAX's own variables win, and no fault in it stops a command."""
    if not config.jax_enable_compilation_cache:
        return
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        config.update("jax_persistent_cache_min_compile_time_secs", 0.05)
    if config.jax_compilation_cache_dir is not None:
        return
    from safegap.internal import cache_folder

    folder = cache_folder()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # what is in it gets executed
    except OSError:
        return
    config.update("jax_compilation_cache_dir", str(folder))
    _trim(folder)
    _drop_damaged_entries(folder)


def _trim(folder: Path) -> None:
    # JAX's own limit keeps a second file for each entry, and stops caching if a kill parts them.
    with contextlib.suppress(OSError):
        entries = sorted((-(s := f.stat()).st_atime, s.st_size, f) for f in folder.glob("*-cache"))
        kept = 0
        for _, size, entry in entries:
            if (kept := kept + size) > _CACHE_BYTES:
                entry.unlink()


def _drop_damaged_entries(folder: Path) -> None:
    """JAX writes entries in place, and would warn for ever of one that a kill cut short."""
    show = warnings.showwarning

    def repair(message: Warning | str, *where: Any, **more: Any) -> None:
        if (fault := _CACHE_FAULT.match(str(message))) is None:
            return show(message, *where, **more)
        with contextlib.suppress(OSError):
            for entry in folder.glob("*-cache"):
                if entry.name.startswith(f"{fault[2]}-"):
                    entry.unlink()
        return None

    warnings.showwarning = repair


def _heed_interrupts() -> None:
    """Make Ctrl-C end a command cleanly while JAX traces or compiles."""
    ordinary = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if not ordinary or threading.current_thread() is not threading.main_thread():
        return
    report = sys.unraisablehook

    def interrupt(*_: Any) -> None:
        atexit.register(_leave_at_once)
        raise KeyboardInterrupt

    def raise_again(lost: Any) -> None:
        # Python drops an exception in a garbage-collection callback, and tracing runs JAX's often.
        if lost.exc_type is KeyboardInterrupt:
            threading.Timer(0.01, signal.raise_signal, [signal.SIGINT]).start()
        else:
            report(lost)

    signal.signal(signal.SIGINT, interrupt)
    sys.unraisablehook = raise_again


def _leave_at_once() -> None:
    """An abandoned compilation runs on in its thread, and crashes when Python tears down."""
    import jax

    try:
        sys.stdout.flush()
        jax.distributed.shutdown()
    finally:
        os._exit(128 + signal.SIGINT)


def _join(hosts: Hosts) -> None:
    import jax

    if hosts.launcher is None and None in (hosts.coordinator, hosts.processes, hosts.process_id):
        raise InputError("give --coordinator, --processes and --process-id together, or --launcher")
    host, _, port = (hosts.coordinator or "").rpartition(":")
    if hosts.coordinator is not None and not (host and port.isdecimal() and 0 < int(port) < 2**16):
        raise InputError(f"--coordinator must be HOST:PORT, not {hosts.coordinator!r}")
    # A sweep uses no collective. It needs no notice of preemption, which would swallow SIGTERM.
    jax.config.update("jax_cpu_collectives_implementation", None)
    jax.config.update("jax_enable_preemption_service", False)
    methods = {None: "deactivate", "auto": None}
    try:
        jax.distributed.initialize(
            hosts.coordinator,
            hosts.processes,
            hosts.process_id,
            cluster_detection_method=methods.get(hosts.launcher, hosts.launcher),
            coordinator_bind_address=hosts.coordinator if host in _LOOPBACK else None,
        )
    except (ValueError, KeyError, RuntimeError) as error:
        cause = " ".join(str(error).split())
        remedy = "start the command with that launcher" if hosts.launcher else "check the flags"
        raise InputError(f"cannot join the other processes ({cause}); {remedy}") from None
