"""A vehicle written into Brax's `System`, and read back from one that a user has changed."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer

from safegap_sims.quadcopter._body import GRAVITY, ROTORS, Airframe
from safegap_sims.quadcopter._vehicle import Vehicle

# A system holds each of these twice: for Brax's own pipelines, and for MJX.
_TWINS = {
    "link.inertia.mass": "body_mass",
    "link.inertia.i": "body_inertia",
    "gravity": "opt.gravity",
}
_READ = (*_TWINS, *_TWINS.values(), "site_pos", "actuator_gear")


def with_body(sys: Any, frame: Airframe) -> Any:
    """Write all but the thrusts. A force on the centre of mass is a change of gravity."""

    def vector(*entries: Any) -> Any:
        return jnp.stack([jnp.asarray(x, sys.gravity.dtype) for x in entries])

    mass, inertia = vector(frame.mass), vector(*frame.inertia)
    gravity = vector(*frame.wind) / mass - vector(0, 0, GRAVITY)
    sites = vector(frame.lever)[0] * jnp.asarray([(x, y, 0) for x, y, _ in ROTORS], mass.dtype)
    return sys.tree_replace(
        {
            "link.inertia.mass": mass,
            "link.inertia.i": jnp.diag(inertia)[None],
            "gravity": gravity,
            "body_mass": sys.body_mass.at[1].set(mass[0]),
            "body_inertia": sys.body_inertia.at[1].set(inertia),
            "opt.gravity": gravity,
            "site_pos": sites,
        }
    )


def with_vehicle(sys: Any, frame: Airframe) -> Any:
    """Also write the thrusts, after which a motor's control is its squared relative speed."""
    thrusts = jnp.asarray(frame.thrusts, sys.gravity.dtype)
    return with_body(sys, frame).replace(actuator_gear=sys.actuator_gear * thrusts[:, None])


def changed_fields(sys: Any, original: Any) -> set[str]:
    """Name the fields that may differ from the original's, and refuse those that have no effect."""
    new, old = (
        {
            jax.tree_util.keystr(path, simple=True, separator="."): leaf
            for path, leaf in jax.tree.leaves_with_path(tree)
        }
        for tree in (sys, original)
    )
    if new.keys() != old.keys():
        raise ValueError("sys must be this environment's own, with some of its fields replaced")
    changed = {
        name
        for name, leaf in new.items()
        if leaf is not old[name]
        and (isinstance(leaf, Tracer) or not np.array_equal(leaf, old[name], equal_nan=True))
    }
    for name in changed:
        if jnp.shape(new[name]) != old[name].shape:
            raise ValueError(f"sys.{name} has shape {jnp.shape(new[name])}, not {old[name].shape}")
    # Of a system that is an argument of `jit`, every field is traced, whether it changed or not.
    if len(changed) < len(new) and (ignored := sorted(changed.difference(_READ))):
        raise ValueError(
            f"the quadcopter does not read sys.{ignored[0]}; change only {', '.join(_READ)}"
        )
    return changed


def vehicle_of(sys: Any, original: Any, backend: str) -> Vehicle:
    """Of a field's twins, read the back end's own, unless only the other has changed."""
    changed = changed_fields(sys, original)

    def either(name: str, for_brax: Any, for_mjx: Any) -> Any:
        in_brax, in_mjx = name in changed, _TWINS[name] in changed
        return for_mjx if (backend == "mjx" if in_brax == in_mjx else in_mjx) else for_brax

    mass = either("link.inertia.mass", sys.link.inertia.mass[0], sys.body_mass[1])
    inertia = either("link.inertia.i", jnp.diagonal(sys.link.inertia.i[0]), sys.body_inertia[1])
    gravity = either("gravity", sys.gravity, sys.opt.gravity)
    thrusts = sys.actuator_gear[:, 2]
    return Vehicle(
        mass=mass,
        arm=math.sqrt(2) * jnp.abs(sys.site_pos[:, :2]).mean(),
        inertia=inertia,
        thrust=thrusts.sum(),
        efficiency=thrusts / thrusts.mean(),
        wind=mass * jnp.asarray(gravity).at[2].add(GRAVITY),
    )
