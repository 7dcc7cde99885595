"""The `safegap` command. Each subcommand is a module here with `main(argv)`.

A subcommand imports JAX and the plotting stack only after its flags are parsed.
"""

import difflib
import importlib
import sys
from collections.abc import Mapping, Sequence

from safegap_studies.errors import InputError

COMMANDS = {
    "run": "Re-run a published study and judge its claims.",
    "sweep": "Solve the safe and unsafe controllers for many tasks on your own plant.",
    "audit": "Measure and forecast Best-of-N safety hacking from a pool of scored samples.",
    "diagnose": "Measure reward hacking in your own training run.",
    "paft": "Put failing and renamed tools into an agent's training trajectories.",
    "bench": "Time the kernels on this device, and check their answers.",
    "report": "Put several runs on one page, and compare their agents or benchmarks.",
    "info": "Show versions, devices and the solver back end in use.",
}


def choose(argv: Sequence[str], options: Mapping[str, str], usage: str, kind: str) -> str:
    """Return the option that `argv` starts with; list the options if it asks for help."""
    if not argv or argv[0] in ("-h", "--help"):
        rows = "".join(f"\n  {name:<16}{text}" for name, text in options.items())
        print(f"usage: {usage}\n{rows}", file=sys.stdout if argv else sys.stderr)
        raise SystemExit(0 if argv else 2)
    if argv[0] not in options:
        close = difflib.get_close_matches(argv[0], options, n=1)
        remedy = f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(options)}"
        raise InputError(f"no {kind} is called {argv[0]!r}; {remedy}")
    return argv[0]


def main(argv: Sequence[str] | None = None) -> None:
    """Run one command. Bad input exits with status 2 and one line on stderr."""
    argv = list(sys.argv[1:] if argv is None else argv)
    try:
        name = choose(argv, COMMANDS, "safegap COMMAND [--help] ...", "command")
        importlib.import_module(f"{__name__}.{name}").main(argv[1:])
    except InputError as error:
        print(f"safegap: {error}", file=sys.stderr)
        raise SystemExit(2) from None
    except OSError as error:
        print(f"safegap: {error}", file=sys.stderr)
        raise SystemExit(1) from None
    except MemoryError:
        from safegap.sweep import available_memory

        print(f"safegap: ran out of memory, of which {available_memory()}", file=sys.stderr)
        raise SystemExit(1) from None
    except KeyboardInterrupt:
        print("safegap: interrupted; the same command carries on from here", file=sys.stderr)
        raise SystemExit(130) from None
