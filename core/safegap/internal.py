"""What safegap_sims and safegap_studies need of the private modules. None of it is public."""

from safegap import _linalg as linalg
from safegap._cache import cache_folder
from safegap._control.kernels.backend import library as native_library
from safegap._control.kernels.cuda import describe as describe_gpu

__all__ = ["cache_folder", "describe_gpu", "linalg", "native_library"]
