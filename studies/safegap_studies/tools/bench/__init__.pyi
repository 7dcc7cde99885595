from .command import bench_device
from .config import Config
from .report.comparison import comparison

__all__ = ["Config", "bench_device", "comparison"]
