"""The ways to call a solver, and what `ok` promises of each."""

from typing import NamedTuple

_ARGUMENTS = {"dare": "ABQRS", "care": "ABQRS", "dlyap": "AQ", "lyap": "AQ"}
_ARGUMENTS |= {"hinf": "ABDQR", "hinf_norm": "ABCD"}


class Job(NamedTuple):
    solver: str
    discrete: bool
    information: str = ""
    """For `hinf`: "state" or "full"."""
    level: str = ""
    """For `hinf`: "least", "slack" or "given"."""
    derivative: bool = False

    @property
    def words(self) -> list[str]:
        time = "discrete" if self.discrete else "continuous"
        kind = "derivative" if self.derivative else "value"
        return [word for word in (self.solver, time, self.information, self.level, kind) if word]

    @property
    def name(self) -> str:
        return ",".join(self.words)

    @property
    def matrices(self) -> str:
        """The names of the solver's positional arguments."""
        return _ARGUMENTS[self.solver]

    @property
    def options(self) -> list[str]:
        """The names of its keyword arguments that differ from task to task."""
        return {"slack": ["slack"], "given": ["gamma"]}.get(self.level, [])

    def tolerance(self, dtype: str) -> float:
        """The relative error that `ok` allows, or `differentiable` for a derivative."""
        if self.derivative or self.solver == "hinf_norm":
            return 1e-6 if dtype == "float64" else 1e-2
        if dtype == "float32":
            return 1e-3
        return 1e-6 if self.solver == "hinf" else 1e-8


# In continuous time full information is state feedback, so one job is enough to show it.
_VALUES = [
    *(Job("dare", True), Job("care", False), Job("dlyap", True), Job("lyap", False)),
    *(
        Job("hinf", discrete, information, level)
        for discrete, information in [(True, "state"), (True, "full"), (False, "state")]
        for level in ("least", "slack", "given")
    ),
    *(Job("hinf_norm", True), Job("hinf_norm", False)),
]
JOBS = [
    *_VALUES,
    Job("hinf", False, "full", "slack"),
    *(job._replace(derivative=True) for job in _VALUES),
]
