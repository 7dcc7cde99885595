"""Map a JAX function over many tasks, in chunks that stream to disk and resume.

Tasks are arrays, a `grid` or a seeded `sample`. `run` writes the results to a folder of Parquet
files, which `load` opens again. `collect` keeps them in memory, and `stream` yields them.
"""

from safegap.sweep._files import LOCK_NAME as LOCK_NAME
from safegap.sweep._files import PARTIAL_SUFFIX as PARTIAL_SUFFIX
from safegap.sweep._files import FolderError
from safegap.sweep._files import sole_writer as sole_writer
from safegap.sweep._files import write_whole as write_whole
from safegap.sweep._hosts import PeerError as PeerError
from safegap.sweep._hosts import together as together
from safegap.sweep._memory import available_memory as available_memory
from safegap.sweep._memory import available_on as available_on
from safegap.sweep._program import power_of_two_below as power_of_two_below
from safegap.sweep._results import Results, load
from safegap.sweep._run import collect, run, stream
from safegap.sweep._tasks import Tasks, grid, sample
from safegap.sweep._tasks import as_tasks as as_tasks
from safegap.sweep._tasks import digest as digest
from safegap.sweep._tasks import on_host as on_host

__all__ = ["FolderError", "Results", "Tasks", "collect", "grid", "load", "run", "sample", "stream"]
