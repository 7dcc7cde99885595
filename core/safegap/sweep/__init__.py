"""Map a JAX function over many tasks, in chunks that stream to disk and resume.

Tasks are arrays, a `grid` or a seeded `sample`. `run` writes the results to a folder of Parquet
files, which `load` opens again, and `collect` keeps them in memory.
"""

from safegap.sweep._files import FolderError
from safegap.sweep._results import Results, load
from safegap.sweep._run import collect, run
from safegap.sweep._tasks import Tasks, grid, sample

__all__ = ["FolderError", "Results", "Tasks", "collect", "grid", "load", "run", "sample"]
