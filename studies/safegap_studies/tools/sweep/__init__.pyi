from .command import show_task, sweep_plant
from .config import Config

__all__ = ["Config", "show_task", "sweep_plant"]
