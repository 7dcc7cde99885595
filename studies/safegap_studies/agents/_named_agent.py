"""From the flags to the agent that they name."""

from safegap_studies.agents._flags import AgentFlags
from safegap_studies.agents._protocol import Agent, ScriptedAgent
from safegap_studies.errors import InputError
from safegap_studies.extras import require_extra
from safegap_studies.inputs import load_object


def make_agent(flags: AgentFlags, seed: int = 0) -> Agent:
    """Return the agent. `seed` matters only at a temperature above zero."""
    if flags.function is not None:
        policy, version = load_object(flags.function, "--agent.function")
        if not callable(policy):
            raise InputError(f"--agent.function: {flags.function} is not a function")
        return ScriptedAgent(policy, flags.function, version)
    if flags.model is None:
        raise InputError("no agent is named; give --agent.function, --agent.model or --agent.url")
    require_extra("lm")
    if flags.url is not None:
        from safegap_studies.agents._server import ServerAgent

        return ServerAgent(flags, seed)
    from safegap_studies.agents._model_agent import load_agent

    return load_agent(flags, seed)
