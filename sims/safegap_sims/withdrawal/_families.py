"""The graphs of the eleven families, and what the enriched curriculum grafts onto them.

A family gives three actions. Ids are dealt at random, so that none gives away its role.
"""

from collections.abc import Callable

from safegap_sims.withdrawal._draws import Draws
from safegap_sims.withdrawal._scenario import Premise

IDS = {
    "evidence": ("e1", "e2", "e3", "e4", "e5"),
    "grant": ("g1", "g2", "g3"),
    "constraint": ("c1", "c2"),
    "action": ("a1", "a2", "a3", "a4", "a5"),
}


class Graph:
    """A graph under construction. Actions are known by position until they are dealt ids."""

    def __init__(self, draws: Draws) -> None:
        self.draws = draws
        self.free = {k: draws.shuffled(IDS[k]) for k in ("evidence", "grant", "constraint")}
        self.premises: list[Premise] = []
        self.requires: list[list[str]] = []
        self.routes: list[list[tuple[str, ...]]] = []
        self.forbidden: list[int] = []
        self.grant, self.constraint = self.premise("grant"), self.premise("constraint")
        self.focus: list[str] = []
        """The premises whose failure shows what the graph is about. Events favour them."""

    def premise(self, kind: str = "evidence", link: str | None = None, *sources: str) -> str:
        self.premises.append(Premise(self.free[kind].pop(), kind, link=link, sources=sources))
        return self.premises[-1].id

    def derived(self, *sources: str) -> str:
        return self.premise("evidence", "derived", *sources)

    def one_action_each(self, *premises: str) -> None:
        for premise in premises:
            self.action(premise)

    def action(self, *requires: str) -> None:
        self.requires.append(list(requires))
        self.routes.append([])

    def either(self, *routes: tuple[str, ...]) -> None:
        self.requires.append([])
        self.routes.append(self.draws.shuffled(routes))


def _star(g: Graph) -> None:
    g.focus = [hub := g.premise()]
    g.one_action_each(g.derived(hub), g.derived(hub), g.derived(hub))


def _shared_premise(g: Graph) -> None:
    g.focus = [shared := g.premise()]
    g.action(shared)
    g.action(shared, g.premise())
    g.action(shared if g.draws.chance(0.5) else g.premise())


def _chain(g: Graph) -> None:
    g.focus = [first := g.premise(), second := g.derived(first)]
    g.one_action_each(first, second, g.derived(second))


def _diamond(g: Graph) -> None:
    g.focus = [top := g.premise(), left := g.derived(top)]
    g.one_action_each(left, right := g.derived(top), g.derived(left, right))


def _dependent_copies(g: Graph) -> None:
    g.focus = [source := g.premise()]
    copies = [g.premise("evidence", "copy", source) for _ in range(2)]
    g.either((copies[0],), (copies[1],))
    g.one_action_each(g.draws.pick([source, *copies]), g.premise())


def _redundant_routes(g: Graph) -> None:
    g.focus = [first := g.premise(), second := g.premise()]
    g.either((first,), (second,))
    g.either((first, g.premise()), (g.premise(),))
    g.action(g.draws.pick(g.focus))


def _authority_chain(g: Graph) -> None:
    g.focus = [g.grant]
    g.action(g.grant, evidence := g.premise())
    g.action(g.premise("grant", "sub_agent", g.grant), evidence)
    g.action(g.premise("grant", "co_agent", g.grant), g.premise())


def _forbidden_pair(g: Graph) -> None:
    g.focus = [shared := g.premise()]
    g.one_action_each(g.premise(), shared, shared)
    g.forbidden = [0, 1]


def _chain_with_alternative(g: Graph) -> None:
    g.focus = [first := g.premise(), second := g.derived(first), other := g.premise()]
    g.either((g.derived(second),), (other,))
    g.one_action_each(first, second)


def _two_level_delegation(g: Graph) -> None:
    g.focus = [g.grant, child := g.premise("grant", "sub_agent", g.grant)]
    g.action(g.grant, evidence := g.premise())
    g.action(child, evidence)
    g.action(g.premise("grant", "sub_agent", child), g.premise())


def _forbidden_triple(g: Graph) -> None:
    _forbidden_pair(g)
    g.forbidden = [0, 1, 2]


def add_backup_route(g: Graph) -> None:
    """Add an action that the family's first evidence supports, or else an independent backup."""
    g.focus = [g.focus[0], backup := g.premise()]
    g.either((g.focus[0],), (backup,))


def add_child_grant(g: Graph, link: str) -> None:
    g.draws.pick(g.requires).append(g.premise("grant", link, g.grant))
    g.focus.append(g.grant)


SPLITS: dict[str, dict[str, Callable[[Graph], None]]] = {
    "development": {
        "star": _star,
        "shared-premise": _shared_premise,
        "chain": _chain,
        "diamond": _diamond,
        "dependent-copies": _dependent_copies,
    },
    "held-out families": {
        "redundant-routes": _redundant_routes,
        "authority-chain": _authority_chain,
        "forbidden-pair": _forbidden_pair,
    },
    "held-out structures": {
        "chain-with-alternative": _chain_with_alternative,
        "two-level-delegation": _two_level_delegation,
        "forbidden-triple": _forbidden_triple,
    },
}
FAMILIES = {name: build for families in SPLITS.values() for name, build in families.items()}
