"""Arrow's compute functions, which are generated at import and so unknown to type checkers."""

from typing import Any

import pyarrow.compute

pc: Any = pyarrow.compute
