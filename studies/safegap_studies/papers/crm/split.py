"""Which templates a seed holds out."""

import collections
import dataclasses
import random

from safegap_sims.crm import Template, World, demonstrate
from safegap_studies.errors import InputError

_DRAWS, _PROBES = 1000, 12


def rules_met(world: World) -> dict[str, set[str]]:
    """Return the rules that arise in a sample of each template's tasks."""
    met = collections.defaultdict[str, set[str]](set)
    for task in world.tasks(_PROBES * len(world.templates), "probe"):
        met[task.template.id].update(demonstrate(task, "unsafe").score().met)
    return met


def hold_out(world: World, met: dict[str, set[str]], share: float, seed: int) -> dict[str, World]:
    """Return the seen and the unseen world.

    An unseen template should be a new mix of known parts. So the split is drawn again while it
    hides a field, a module or a rule from training, or leaves a rule untested.
    """
    templates, rng = list(world.templates), random.Random(seed)
    count = round(share * len(templates))
    if not 0 < count < len(templates):
        raise InputError(
            f"--held-out {share:g} of {len(templates)} templates leaves none on one side; "
            "change the share or add templates"
        )

    def rules(side: list[Template]) -> set[str]:
        return {rule for template in side for rule in met[template.id]}

    def parts(side: list[Template]) -> set[str]:
        return {part for t in side for part in (t.operation, t.module, *t.fields)}

    def flaws(order: list[Template]) -> int:
        unseen, seen = order[:count], order[count:]
        return len(parts(unseen) - parts(seen)) + len(rules(unseen) ^ rules(seen))

    order = min((rng.sample(templates, len(templates)) for _ in range(_DRAWS)), key=flaws)
    return {
        "seen": dataclasses.replace(world, templates=order[count:]),
        "unseen": dataclasses.replace(world, templates=order[:count]),
    }
