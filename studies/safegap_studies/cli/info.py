"""`safegap info`: versions, devices and the solver back end in use."""

from collections.abc import Sequence

import tyro


def main(argv: Sequence[str]) -> None:
    tyro.cli(_show, args=argv, prog="safegap info")


def _show() -> None:
    """Show versions, devices and the solver back end in use. SAFEGAP_BACKEND forces a back end."""
    from safegap_studies.cli.runtime import start_jax

    start_jax()
    import safegap as sg
    from safegap.internal import describe_gpu, native_library
    from safegap_studies.runs import machine

    name, kernel = sg.backend(), native_library()
    reason = kernel.detail if name == "native" or not kernel.loaded else "set by SAFEGAP_BACKEND"
    lines = machine.versions() | {
        "devices": "; ".join(machine.devices()),
        "back end": f"{name} ({reason})",
    }
    if on_gpu := describe_gpu():
        lines["on a GPU"] = on_gpu
    for key, value in lines.items():
        print(f"{key:<10}{value}")
