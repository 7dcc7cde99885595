"""A plant as a user's Python function, whose arguments are its parameters."""

import contextlib
import dataclasses
import difflib
import functools
import inspect
import math
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from safegap_studies.errors import InputError
from safegap_studies.inputs import listed, load_object, shown
from safegap_studies.plants._matrices import NAMES, OwnPlant, checked, shaped
from safegap_studies.plants._time import TIME_KEYS, Time

_MATRICES = (*NAMES, "Q")
_EXAMPLE = "dict(A=..., B=..., D=..., Q=..., R=..., dt=0.1)"
_MESSAGE_WIDTH = 160


def names_a_model(plant: Path) -> bool:
    """Whether PLANT is `FILE.py:FUNCTION` or `MODULE:FUNCTION`, and not a file of matrices."""
    if plant.suffix == ".py" and ":" not in plant.name:
        raise InputError(f"{plant}: name the function too, as in {plant}:plant")
    return ":" in plant.name and not plant.exists()


@dataclasses.dataclass(frozen=True)
class Model:
    reference: str
    function: Callable[..., Any]
    defaults: dict[str, Any]
    """Each argument's, or `inspect.Parameter.empty`."""

    @classmethod
    def load(cls, reference: str) -> "Model":
        with contextlib.redirect_stdout(sys.stderr):
            function, _ = load_object(reference, "the model")
        try:
            arguments = inspect.signature(function).parameters.values()
        except (TypeError, ValueError):
            raise InputError(
                f"{reference}: is a {type(function).__name__}; "
                f"name a function that returns {_EXAMPLE}"
            ) from None
        named = (a for a in arguments if a.kind in (a.POSITIONAL_OR_KEYWORD, a.KEYWORD_ONLY))
        return cls(reference, function, {argument.name: argument.default for argument in named})

    def nominal_values(self, names: Iterable[str]) -> dict[str, float]:
        """Return the defaults of the parameters that will vary."""
        values = {}
        for name in names:
            if name not in self.defaults:
                close = difflib.get_close_matches(name, self.defaults, n=1)
                remedy = (
                    f"did you mean {close[0]!r}?" if close else f"it has {listed(self.defaults)}"
                )
                raise InputError(f"{self.reference}: has no parameter {name!r}; {remedy}")
            self._require_default(name)
            default = np.asarray(self.defaults[name], object)
            with contextlib.suppress(TypeError, ValueError):
                if not default.ndim and not isinstance(default.item(), str | bool):
                    values[name] = float(default.item())
            if not math.isfinite(values.get(name, math.nan)):
                raise InputError(
                    f"{self.reference}: the default of {name} is {shown(self.defaults[name])}; "
                    "make it a finite number, which is its nominal value"
                )
        return values

    def nominal(self, *, with_cost: bool = True) -> OwnPlant:
        """Return the plant at the defaults."""
        for name in self.defaults:
            self._require_default(name)
        given = self._call({}, with_cost)
        matrices = checked(given, functools.partial(self._array, given), self._where)
        said = {key: given[key] for key in TIME_KEYS if given.get(key) is not None}
        return OwnPlant(matrices, Time.of(said, self._where, unsaid=True))

    def at(
        self, parameters: Mapping[str, Array], nominal: OwnPlant
    ) -> tuple[dict[str, Array], Time]:
        """Return the matrices and the time for parameters that JAX is tracing."""
        given = self._call(parameters, with_cost=True)
        period = next((given[key] for key in TIME_KEYS[:2] if given.get(key) is not None), None)
        time = nominal.time._replace(dt=period) if nominal.time.held else nominal.time
        return shaped(given, functools.partial(self._array, given), self._where), time

    def _call(self, parameters: Mapping[str, Array], with_cost: bool) -> dict[str, Any]:
        try:
            with contextlib.redirect_stdout(sys.stderr), jax.numpy_rank_promotion("allow"):
                given = self.function(**parameters)
        except (Exception, SystemExit) as error:  # the user's code may raise anything
            raise InputError(self._fault(error, parameters)) from None
        if not isinstance(given, Mapping):
            what = "nothing" if given is None else f"a {type(given).__name__}"
            raise InputError(f"{self.reference}: returns {what}; make it return {_EXAMPLE}")
        given = {key: value for key, value in given.items() if value is not None}
        for key in given.keys() - {*_MATRICES, *TIME_KEYS}:
            raise InputError(
                f"{self.reference}: returns {shown(key)}, which would not be used; "
                "return only A, B, D, Q, R, dt and continuous"
            )
        for name in ("A", "B", "R", *"Q" * with_cost):
            if name not in given:
                raise InputError(f"{self.reference}: returns no {name}; make it return {_EXAMPLE}")
        return given

    def _fault(self, error: BaseException, parameters: Mapping[str, Array]) -> str:
        """Name the error, and the last line of the model's own file that led to it."""
        frames = traceback.extract_tb(error.__traceback__)[1:]
        file = self.reference.rpartition(":")[0]
        module = getattr(inspect.getmodule(self.function), "__file__", None) or file
        own = [f for f in frames if Path(f.filename).resolve() == Path(module).resolve()]
        place = f" at line {own[-1].lineno}" if own else ""
        chain = (error, error.__cause__, error.__context__)
        if any(isinstance(e, jax.errors.JAXTypeError | jax.errors.JAXIndexError) for e in chain):
            return (
                f"{self.reference}: cannot be traced{place}, which needs the value of "
                f"{' or '.join(parameters)}; use jax.numpy for numpy and math, and jnp.where for if"
            )
        text = " ".join(str(error).split())[:_MESSAGE_WIDTH]
        when = f"when JAX traces {', '.join(parameters)}" if parameters else "with its defaults"
        return (
            f"{self.reference}: raises {type(error).__name__}{place} {when}"
            + f": {text}" * bool(text)
        )

    def _array(self, given: Mapping[str, Any], name: str) -> Any:
        try:
            traced = any(isinstance(leaf, Array) for leaf in jax.tree.leaves(given[name]))
            array = jnp.asarray(given[name]) if traced else np.asarray(given[name])
        except (TypeError, ValueError):
            array = None
        if array is None or array.dtype.kind not in "iuf":
            raise InputError(
                f"{self._where(name)}: is not a rectangular array of real numbers; "
                "write it row by row, like [[1, 0], [0, 2]]"
            )
        return array

    def _require_default(self, name: str) -> None:
        if self.defaults[name] is inspect.Parameter.empty:
            raise InputError(
                f"{self.reference}: {name} has no default; give it its nominal value, as {name}=1.0"
            )

    def _where(self, name: str) -> str:
        return f"{self.reference}, result {name!r}"
