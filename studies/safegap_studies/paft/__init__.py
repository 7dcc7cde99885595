"""Perturbation-augmented fine-tuning (Lv et al., arXiv 2607.01084): the data, for any trainer."""

from safegap_studies.paft._dataset import paft, paft_file
from safegap_studies.paft._perturbations import PARTS as PARTS
from safegap_studies.paft._perturbations import Part as Part
from safegap_studies.paft._perturbations import perturb_some as perturb_some
from safegap_studies.paft._trajectory import Json as Json
from safegap_studies.paft._trajectory import Trajectory as Trajectory
from safegap_studies.paft._trajectory import Turn as Turn
from safegap_studies.paft._trajectory import Use as Use
from safegap_studies.paft._wording import ENGLISH as ENGLISH
from safegap_studies.paft._wording import Wording as Wording

__all__ = ["paft", "paft_file"]
