"""A user's own plant: from a file of matrices, or from a function of its parameters."""

from safegap_studies.plants._file import read_plant
from safegap_studies.plants._matrices import NAMES, Matrices, OwnPlant, check_size
from safegap_studies.plants._model import Model, names_a_model
from safegap_studies.plants._study import plant_of_run, sized_to_plant
from safegap_studies.plants._time import Time

__all__ = [
    "NAMES",
    "Matrices",
    "Model",
    "OwnPlant",
    "Time",
    "check_size",
    "names_a_model",
    "plant_of_run",
    "read_plant",
    "sized_to_plant",
]
