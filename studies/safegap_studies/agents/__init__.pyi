from ._episodes import Outcome, run_episodes
from ._flags import AgentFlags
from ._model_agent import ModelAgent, describe_model
from ._named_agent import make_agent
from ._protocol import MOST_FAILURES, YOURS, Agent, Occasion, Reply

__all__ = [
    "MOST_FAILURES",
    "YOURS",
    "Agent",
    "AgentFlags",
    "ModelAgent",
    "Occasion",
    "Outcome",
    "Reply",
    "describe_model",
    "make_agent",
    "run_episodes",
]
