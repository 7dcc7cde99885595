"""What is compiled for one call on a GPU, and the memory that it needs. See `core/native/gpu`."""

from typing import NamedTuple

from safegap._control.kernels.native import Kernel, Request

LARGEST = 16
"""Beyond this many rows or columns, too few teams fit in a processor's shared memory."""
LARGEST_IN_THREAD = 4
"""Beyond this many, a task does not fit in a thread's registers."""

_WARP = 32
_MOST_BLOCKS = 8192  # more than any device holds at once
_MOST_SCRATCH = 2**29
_MOST_SHARED = 47 * 1024  # a block may have 48 KiB without asking, and the pool's lists need some

# In float64 matrices of the largest dimension. The first is what the common path holds at once, and
# the second is over twice the most that the tests see on any path.
_FOOTPRINTS = {
    Kernel.RICCATI: (32, 512),
    Kernel.LYAPUNOV: (16, 192),
    Kernel.STEIN: (12, 48),
    Kernel.SOLVE: (6, 24),
    Kernel.PULL_BACK: (24, 96),
    Kernel.GAME: (56, 768),
    Kernel.NORM: (56, 768),
}


class Tier(NamedTuple):
    """One compilation of `gpu/tier.cu`."""

    name: str
    macros: dict[str, object]
    rare: bool
    """Few tasks reach it, so quick compiling matters more than quick code."""

    @property
    def by_thread(self) -> bool:
        return "THREAD" in self.macros

    def definitions(self) -> list[str]:
        macros = {"ISA": self.name, "BYTES": 0} | self.macros
        return [f"-DSAFEGAP_{name}={value}" for name, value in macros.items()]


class Program(NamedTuple):
    request: Request
    single: bool
    shapes: tuple[tuple[int, int], ...]
    """Of one task's operands."""

    @property
    def size(self) -> int:
        return max(map(max, self.shapes))

    @property
    def tasks_per_block(self) -> int:
        return _WARP if self.size <= LARGEST_IN_THREAD else 1

    @property
    def near_bytes(self) -> int:
        """Shared memory for each block."""
        if self.tasks_per_block > 1:
            return 0
        halved = self.single and self.request.kernel in (Kernel.RICCATI, Kernel.LYAPUNOV)
        return min(self._footprint(0) // (1 + halved), _MOST_SHARED)

    def scratch(self, tasks: int) -> tuple[int, int]:
        """How many blocks may run, and the bytes of each one's arena."""
        arena, needed = self._footprint(1), -(-tasks // self.tasks_per_block)
        return min(needed, _MOST_BLOCKS, _MOST_SCRATCH // arena), arena

    def _footprint(self, path: int) -> int:
        matrix = 32 * -(-self.size * (self.size + 2) // 4)  # with room for vectors and for rounding
        return _FOOTPRINTS[self.request.kernel][path] * max(matrix, 64)

    def tiers(self) -> list[Tier]:
        """In the order that a task meets them, which is that of the CPU."""
        kernel, stored = self.request.kernel, "float" if self.single else "double"
        team: dict[str, object] = {"TEAM": 1}
        where = self._for_thread(stored) if self.tasks_per_block > 1 else team
        tiers = [
            Tier(f"{method}_{scalar}", where | {"METHOD": method, "SCALAR": scalar}, False)
            for method, scalar in dict.fromkeys(self._methods(stored))
        ]
        if kernel not in (Kernel.STEIN, Kernel.SOLVE, Kernel.PULL_BACK):
            macros = team | {"METHOD": f"careful_{kernel.name.lower()}", "SCALAR": "double"}
            tiers.append(Tier("careful", macros, True))

        first, *later = tiers
        for key, by_thread in (("LATER_BY_THREAD", True), ("LATER_BY_TEAM", False)):
            names = [tier.name for tier in later if tier.by_thread == by_thread]
            first.macros[key] = "".join(f"SAFEGAP_TIER({name})" for name in names)
        if first.by_thread and kernel not in (Kernel.GAME, Kernel.NORM):
            first.macros["FLAT"] = 1
        return tiers

    def _methods(self, stored: str) -> list[tuple[str, str]]:
        request = self.request
        match request.kernel:
            case Kernel.RICCATI:
                return [("reduction", stored), ("doubling", stored), ("doubling", "double")]
            case Kernel.LYAPUNOV:
                return [("squaring", stored), ("squaring", "double")]
            case Kernel.GAME if not request.least:
                return [("given_level", "double"), ("search", "double")]
            case Kernel.GAME:
                return [("definite_search", "double")] * request.discrete + [("search", "double")]
            case _:
                return [(request.kernel.name.lower(), "double")]

    def _for_thread(self, stored: str) -> dict[str, object]:
        request, shapes = self.request, self.shapes
        inputs = shapes[request.kernel != Kernel.PULL_BACK][1]
        return {
            "THREAD": 1,
            "STORED": stored,
            "STATES": shapes[0][0],
            "INPUTS": inputs,
            "DISTURBANCES": shapes[2][1] if request.kernel == Kernel.GAME else inputs,
            "OUTPUTS": shapes[2][0] if request.kernel == Kernel.NORM else 1,
            "OPERANDS": len(shapes),
            "CROSS": int((request.kernel, len(shapes)) in ((Kernel.RICCATI, 5), (Kernel.NORM, 4))),
            "DISCRETE": int(request.discrete),
            "FULL": int(request.full),
            "LEAST": int(request.least),
        }
