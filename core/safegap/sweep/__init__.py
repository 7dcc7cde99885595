"""Map a JAX function over many tasks, in chunks that stream to disk and resume.

Tasks are arrays, a `grid` or a seeded `sample`. `run` writes the results to a folder of Parquet
files, which `load` opens again. `collect` keeps them in memory, and `stream` yields them.
"""

from safegap.sweep._files import FolderError
from safegap.sweep._results import Results, load
from safegap.sweep._run import collect, run, stream
from safegap.sweep._tasks import Tasks, grid, sample

__all__ = ["FolderError", "Results", "Tasks", "collect", "grid", "load", "run", "sample", "stream"]
