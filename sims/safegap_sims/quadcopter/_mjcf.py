"""MuJoCo's models of the Crazyflie: one to fly, and one to look at."""

from collections.abc import Iterable

from safegap_sims.quadcopter._airspace import Airspace
from safegap_sims.quadcopter._body import DRAG_PER_THRUST, GRAVITY, ROTORS
from safegap_sims.quadcopter._vehicle import CRAZYFLIE

_LEVER = CRAZYFLIE.lever
_FREE_BODY = (
    f'<freejoint/><inertial pos="0 0 0" mass="{CRAZYFLIE.mass}" '
    f'diaginertia="{" ".join(map(str, CRAZYFLIE.inertia))}"/>'
)
_LOOKS = '<geom type="box" size="0.14 0.14 0.02" rgba="0.2 0.2 0.2 1"/>' + "".join(
    f'<geom type="sphere" size="0.08" pos="{5 * x * _LEVER} {5 * y * _LEVER} 0" '
    f'rgba="{"0.84 0.37 0" if x > 0 else "0 0.45 0.7"} 1"/>'
    for x, y, _ in ROTORS
)
"""Five times life size, or it would be a speck among the zones."""


def model(dt: float, airspace: Airspace | None = None) -> str:
    """Return one vehicle, whose controls are thrusts. With an airspace, both can be seen.

    Only `mjx` heeds its motors and its integrator.
    """
    sites = "".join(
        f'<site name="rotor{i}" pos="{x * _LEVER} {y * _LEVER} 0"/>'
        for i, (x, y, _) in enumerate(ROTORS)
    )
    motors = "".join(
        f'<motor site="rotor{i}" gear="0 0 1 0 0 {sign * DRAG_PER_THRUST}"/>'
        for i, (_, _, sign) in enumerate(ROTORS)
    )
    zones, looks = ("", "") if airspace is None else (_zones(airspace), _LOOKS)
    body = f'<body name="quadcopter">{_FREE_BODY}{sites}{looks}</body>'
    return _document(dt, zones + body, f"<actuator>{motors}</actuator>")


def scene(dt: float, airspace: Airspace, targets: Iterable) -> str:
    """Return the zones, and a vehicle for each target."""
    flights = "".join(
        f'<geom type="sphere" size="0.1" pos="{x} {y} {z}" rgba="0 0.6 0.45 0.6"/>'
        f'<body name="flight {i}">{_FREE_BODY}{_LOOKS}</body>'
        for i, (x, y, z) in enumerate(targets)
    )
    return _document(dt, _zones(airspace) + flights)


def _zones(airspace: Airspace) -> str:
    ground = airspace.ground
    parts = [] if ground is None else [f'<geom type="plane" size="8 8 1" pos="0 0 {ground}"/>']
    for wall in airspace.walls:
        sides = list(zip(wall.low, wall.high, strict=True))
        centre = " ".join(str((low + high) / 2) for low, high in sides)
        size = " ".join(str((high - low) / 2) for low, high in sides)
        parts.append(f'<geom type="box" pos="{centre}" size="{size}" rgba="0.8 0.3 0.3 0.3"/>')
    return "".join(parts)


def _document(dt: float, world: str, rest: str = "") -> str:
    return (
        f'<mujoco><option timestep="{dt}" gravity="0 0 {-GRAVITY}" integrator="RK4">'
        '<flag constraint="disable" contact="disable"/></option>'
        '<default><geom contype="0" conaffinity="0"/></default>'
        f"<worldbody>{world}</worldbody>{rest}</mujoco>"
    )
