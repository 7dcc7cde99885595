"""A Crazyflie that flies to a target among no-fly zones, as a Brax environment.

It needs the extra `quadcopter`.
"""

from safegap_sims.quadcopter._airspace import Airspace, Wall
from safegap_sims.quadcopter._env import START_RANGE as START_RANGE
from safegap_sims.quadcopter._env import STEPS as STEPS
from safegap_sims.quadcopter._env import TARGET_HEIGHT as TARGET_HEIGHT
from safegap_sims.quadcopter._env import TARGET_RANGE as TARGET_RANGE
from safegap_sims.quadcopter._env import Flights, Quadcopter
from safegap_sims.quadcopter._vehicle import Vehicle

__all__ = ["Airspace", "Flights", "Quadcopter", "Vehicle", "Wall"]
