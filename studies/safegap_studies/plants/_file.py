"""A plant in a file: A, B, R, and optionally D, Q and its kind of time."""

from collections.abc import Callable
from pathlib import Path

from safegap_studies.inputs import listed, read_arrays
from safegap_studies.plants._matrices import NAMES, OwnPlant, checked
from safegap_studies.plants._time import TIME_KEYS, Time


def read_plant(path: Path, note: Callable[[str], None], *, with_cost: bool = True) -> OwnPlant:
    """`note` is told of anything in the file that is not used, as Q is without `with_cost`."""
    file, wanted = read_arrays(path, NAMES), NAMES + ("Q",) * with_cost
    names = [name for name in wanted if name in "ABR" or file.find(name) is not None]
    matrices = checked(names, file.get, file.where)
    said = {key: file.raw(key) for key in TIME_KEYS if file.find(key) is not None}
    time = Time.of(said, file.where, unsaid=False)
    if unused := [name for name in file.names if name not in map(file.find, [*names, *said])]:
        reminder = "; D is read as the disturbance's input matrix, not as a feedthrough"
        both = file.find("C") is not None and file.find("D") is not None
        read = f"A, B, R, D{', Q' * with_cost}, dt and continuous"
        note(f"{path}: only {read} are read here, not {listed(unused)}{reminder * both}")
    return OwnPlant(matrices, time)
