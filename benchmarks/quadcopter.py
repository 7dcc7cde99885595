"""Time the quadcopter on one thread, beside Brax as it comes, plain JAX and crazyflow."""

import dataclasses
import functools
import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import jax
import numpy as np
import tyro
from jax import Array

import harness
import quadcopter_peers as peers
from safegap_sims.quadcopter import Quadcopter, Vehicle, _brax

LEAST_SHARE = 0.7


@dataclasses.dataclass(frozen=True)
class Flags:
    """Time open-loop flights of 100 steps in float32, and their gradient in every action."""

    flights: int = 1024
    crazyflow: Path | None = None
    """The Python of an environment that has crazyflow, which refuses JAX 0.10.2."""
    arrays: bool = True
    """Also time Brax's step as it comes. Its gradient is slow to compile."""
    out: Path = harness.RESULTS / "quadcopter.json"


def miss(env: Quadcopter, actions: Array) -> Array:
    return env.fly(None, np.zeros(3, "f4"), peers.TARGET, offsets=actions).miss


def loaded(actions: Array) -> Array:
    """Each flight has a vehicle of its own, so that no parameter is a constant."""
    mass = np.linspace(0.026, 0.028, len(actions))
    return miss(Quadcopter(vehicle=Vehicle(mass=mass)), actions)


def everything(env: Quadcopter, actions: Array) -> Any:
    flights = env.fly(None, np.zeros(3, "f4"), peers.TARGET, offsets=actions)
    return flights, env.airspace.hits(flights.path)


def time_crazyflow(python: Path, flights: int) -> dict[str, Any]:
    command = [python.absolute(), Path(peers.__file__).absolute(), str(flights)]
    with tempfile.TemporaryDirectory() as folder:  # MuJoCo logs its warnings to a file there
        printed = subprocess.check_output(command, text=True, cwd=folder)
    return json.loads(next(line for line in printed.splitlines() if line.startswith("{")))


def main(flags: Flags) -> None:
    os.environ["PJRT_NPROC"] = "1"  # read when JAX starts its device, here and in the peer
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    jax.config.update("jax_enable_compilation_cache", False)
    spring, few = Quadcopter(), peers.plans(8)
    ours = functools.partial(miss, spring)
    np.testing.assert_allclose(jax.jit(ours)(few), jax.jit(peers.plain_jax)(few), rtol=1e-2)

    time = functools.partial(peers.rates, flights=flags.flights)
    rates = {
        "spring": time(ours),
        "spring, all states and hits": time(functools.partial(everything, spring), gradient=False),
        "spring, a vehicle for each flight": time(loaded),
        "mjx": time(functools.partial(miss, Quadcopter(backend="mjx")), gradient=False),
        "plain JAX": time(peers.plain_jax),
    }
    if flags.arrays:
        on_arrays = Quadcopter()
        on_arrays._step = _brax.spring_step(on_arrays.dt, unroll=False)
        rates["spring, on arrays"] = time(functools.partial(miss, on_arrays))
    peer = flags.crazyflow and time_crazyflow(flags.crazyflow, flags.flights)
    if peer:
        rates["crazyflow"] = peer["rates"]
    print("Millions of steps per CPU-second, and CPU-seconds to compile")
    harness.print_table([{"simulator": name} | figures for name, figures in rates.items()])
    harness.save(flags.out, flights=flags.flights, rates=rates, peer=peer and peer["versions"])
    if not peer:
        print("The target was not checked: name crazyflow's Python with --crazyflow.")
    elif (share := rates["spring"]["forward"] / peer["rates"]["forward"]) < LEAST_SHARE:
        raise SystemExit(f"Missed: {share:.2f} of crazyflow's forward rate, not {LEAST_SHARE}.")


if __name__ == "__main__":
    main(tyro.cli(Flags))
