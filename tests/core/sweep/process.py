"""One process of a sweep: `process.py OUT DEVICES [STALL_AFTER [PORT RANK]]`."""

import os
import sys
import time

import jax
import jax.numpy as jnp

from safegap import sweep

COUNT, CHUNK = 1003, 50


def solve(key):
    """A loop whose length differs from task to task, from a start that does not."""
    M = jax.random.normal(key, (3, 3))
    M = M / (1.3 * jnp.linalg.norm(M))

    def step(state):
        return state[0] + 1, M.T @ state[1] @ M + jnp.eye(3), state[1]

    start = 0, jnp.eye(3), jnp.zeros((3, 3))
    steps, X, _ = jax.lax.while_loop(lambda s: jnp.abs(s[1] - s[2]).max() > 1e-9, step, start)
    return {"X": X, "steps": steps}


def tasks():
    return sweep.sample(lambda key: key, COUNT, seed=5)


def main(out, devices, stall_after=COUNT + 1, port=None, rank=None):
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_num_cpu_devices", int(devices))
    if port:
        jax.config.update("jax_cpu_collectives_implementation", None)
        address = f"127.0.0.1:{port}"
        jax.distributed.initialize(
            address,
            2,
            int(rank),
            cluster_detection_method="deactivate",
            coordinator_bind_address=address,
        )
    write, written = sweep._folder.Folder.write, []

    def watched(self, span, arrays):
        if len(written) * CHUNK >= int(stall_after):
            # Stop inside a write, with the chunk's bytes out and its name not yet given.
            os.fsync = lambda _: print("stalled", flush=True) or time.sleep(120)
        write(self, span, arrays)
        written.append(span.start // CHUNK)

    sweep._folder.Folder.write, steps = watched, []
    sweep.run(solve, tasks(), out, chunk_size=CHUNK, progress=steps.append)
    program = sweep._program.Program(solve, tasks(), None)._compile(4) if int(devices) > 1 else None
    if program is not None:
        assert not any(op in program.as_text() for op in ("all-", "collective-", "reduce-scatter"))
        assert all(len(s.device_set) == int(devices) for s in program.output_shardings)
    print(sum(steps), *written)


if __name__ == "__main__":
    main(*sys.argv[1:])
