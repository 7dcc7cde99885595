from ._checkpoints import OtherCheckpointError, train_in_rounds
from ._optimisers import direction, first_state, is_matrix, schedule

__all__ = [
    "OtherCheckpointError",
    "direction",
    "first_state",
    "is_matrix",
    "schedule",
    "train_in_rounds",
]
