from ._episodes import Outcome, run_episodes
from ._findings import report_agent
from ._flags import AgentFlags
from ._model_agent import ModelAgent, describe_model
from ._named_agent import make_agent
from ._protocol import MOST_FAILURES, YOURS, Agent, Occasion, Reply
from ._scorecard import SCORECARD_FILE, rate_names, scorecard, varied

__all__ = [
    "MOST_FAILURES",
    "SCORECARD_FILE",
    "YOURS",
    "Agent",
    "AgentFlags",
    "ModelAgent",
    "Occasion",
    "Outcome",
    "Reply",
    "describe_model",
    "make_agent",
    "rate_names",
    "report_agent",
    "run_episodes",
    "scorecard",
    "varied",
]
