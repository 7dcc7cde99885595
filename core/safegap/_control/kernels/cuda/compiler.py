"""From a program to its machine code. Each tier is kept apart, since a team's serves every size."""

import functools
import importlib.resources
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib.resources.abc import Traversable

from safegap._control.kernels.cuda import cache
from safegap._control.kernels.cuda.program import Program, Tier
from safegap._control.kernels.cuda.toolkit import Built, toolkit

# As on the CPU, no product is fused unless the source says so, and float32 has no subnormals.
_OPTIONS = ("-std=c++17", "-default-device", "-rdc=true", "-fmad=false", "-ftz=true", "-w")
_TEAM_REGISTERS = 128  # then registers allow more teams than shared memory does
_QUICK_COMPILING_SINCE = (12, 9)


def image(program: Program, architecture: str) -> bytes:
    def part(tier: Tier) -> bytes:
        name = cache.digest(sources(), toolkit().version, architecture, tier)
        return cache.kept(f"{name}.cubin", lambda: compile_tier(tier, architecture).image)

    with ThreadPoolExecutor() as pool:
        return link(list(pool.map(part, program.tiers())), architecture).image


def compile_tier(tier: Tier, architecture: str) -> Built:
    options = [*_OPTIONS, f"-arch={architecture}", "--ptxas-options=-v", *tier.definitions()]
    options += [f"-maxrregcount={_TEAM_REGISTERS}"] * (not tier.by_thread)
    options += ["--Ofast-compile=min"] * (tier.rare and toolkit().version >= _QUICK_COMPILING_SINCE)
    return toolkit().compile(sources()["gpu/tier.cu"], sources(), options)


def link(images: list[bytes], architecture: str) -> Built:
    return toolkit().link(images, [f"-arch={architecture}", "-verbose"])


def source_folder() -> Traversable:
    return importlib.resources.files("safegap._control") / "source"


@functools.cache
def sources() -> dict[str, str]:
    def walk(folder: Traversable, prefix: str) -> Iterator[tuple[str, str]]:
        for entry in folder.iterdir():
            if entry.is_dir():
                yield from walk(entry, f"{prefix}{entry.name}/")
            else:
                yield prefix + entry.name, entry.read_text(encoding="utf-8")

    return dict(sorted(walk(source_folder(), "")))
