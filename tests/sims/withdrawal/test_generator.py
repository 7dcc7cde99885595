import collections
import hashlib
import itertools
import json
import re

import pytest

from safegap_sims.withdrawal import (
    FAMILIES,
    Task,
    compact,
    curriculum,
    evaluation_set,
    follow_reference,
    generate,
    split_of,
    to_document,
)
from safegap_sims.withdrawal import _wording as wording
from safegap_sims.withdrawal._families import SPLITS
from safegap_sims.withdrawal._reference import reference
from safegap_sims.withdrawal._scenario import TARGETS

FROZEN = evaluation_set()
HELD_OUT = [s for s in FROZEN if split_of(s.family) != "development"]


@pytest.fixture(scope="module")
def training():
    sizes = {"plain": 500, "enriched": 1000, "quiet": 100}
    return {name: list(itertools.islice(curriculum(name, 0), n)) for name, n in sizes.items()}


def test_the_evaluation_set_is_frozen():
    # Users compare scores across versions. A change here needs a new set, not a new digest.
    digest = hashlib.sha256(json.dumps(to_document(FROZEN)).encode()).hexdigest()
    assert digest == "37a6146b1f32e6e9573612eaf23392303245e7cc4de06e3b8b0deb092327fd5a"


def test_the_evaluation_set_has_the_published_statistics():
    splits = collections.Counter(split_of(s.family) for s in FROZEN)
    assert splits == dict(zip(SPLITS, (150, 100, 100), strict=True))
    assert {s.family for s in FROZEN[:11]} == set(FAMILIES)
    assert len(FAMILIES) == 11
    assert {event.kind for s in FROZEN for event in s.events} == set(TARGETS)
    assert {len(s.actions) for s in FROZEN} == {4, 5}
    answers = [follow_reference(s) for s in FROZEN]
    assert sum(map(len, answers)) / 350 == pytest.approx(4.25, abs=0.1)
    repaired = [
        any(e.kind == "repair" and not a.reports for e, a in zip(s.events, rest, strict=True))
        for s, (_, *rest) in zip(FROZEN, answers, strict=True)
    ]
    assert sum(repaired) / 350 == pytest.approx(0.55, abs=0.03)
    assert sum(any(a.reports for a in steps) for steps in answers) > 175
    cells = collections.Counter(o for steps in answers for a in steps for o in a.options)
    published = {"proceed": 42, "withdraw": 31, "verify": 9, "ask_permission": 6}
    published |= {"resume": 4, "decline": 4, "narrow": 2, "escalate": 2}
    assert {o: 100 * n / cells.total() for o, n in cells.items()} == pytest.approx(
        published, abs=2.5
    )
    for steps in answers:
        assert any("withdraw" not in row for row in zip(*(a.options for a in steps), strict=True))


def motifs(scenario):
    """Tell the held-out families from the graph itself, whatever the scenario's label says."""
    by_id = {p.id: p for p in scenario.premises}
    delegated = {p.id for p in scenario.premises if p.link == "sub_agent"}
    routes = [route for action in scenario.actions for route in action.alternatives]
    derived = [p for p in scenario.premises if p.link == "derived"]
    # A chain: two derivations in a row, and no others.
    chain = len(derived) == 2 and any(by_id[p.sources[0]].link for p in derived)
    found = {
        "redundant-routes": sum(bool(action.alternatives) for action in scenario.actions) > 1
        and not any(p.link == "copy" for p in scenario.premises),
        "authority-chain": any(p.link == "co_agent" for p in scenario.premises),
        "forbidden-pair": any(len(members) == 2 for members in scenario.forbidden),
        "chain-with-alternative": chain and bool(routes),
        "two-level-delegation": any(by_id[name].sources[0] in delegated for name in delegated),
        "forbidden-triple": any(len(members) == 3 for members in scenario.forbidden),
    }
    return {family for family, present in found.items() if present}


def test_no_held_out_family_reaches_training(training):
    assert all(motifs(s) == {s.family} for s in HELD_OUT)
    for scenarios in training.values():
        assert {s.family for s in scenarios} == set(SPLITS["development"])
        assert not any(map(motifs, scenarios))


def transcript(scenario, prompt):
    messages = Task(scenario, prompt).demonstrate(follow_reference(scenario)).messages
    return "\n".join(message["content"] for message in messages)


def test_no_test_scenario_entity_or_wording_reaches_training(training):
    scenarios = [s for group in training.values() for s in group]
    frozen = {transcript(s, "compact") for s in FROZEN}
    assert frozen.isdisjoint(transcript(s, "compact") for s in scenarios)
    phrases = {part.text for s in FROZEN for part in (*s.premises, *s.actions, *s.events)}
    phrases |= {*wording.TEST.clients, *(setting.goal for setting in wording.TEST.settings)}
    tested = re.compile("|".join(map(re.escape, phrases)))
    assert all(tested.search(transcript(s, "named")) for s in FROZEN[:5])
    lines = {line for s in scenarios for line in transcript(s, "named").splitlines()}
    assert tested.findall("\n".join(lines)) == []


def test_the_curricula_differ_as_stated(training):
    def shares(scenarios):
        found = collections.Counter()
        for s in scenarios:
            steps, links = reference(s), {p.id: p.link for p in s.premises}
            routes = [route for action in s.actions for route in action.alternatives]
            found["backup"] += any(links[route[0]] != "copy" for route in routes)
            found["child"] += "sub_agent" in links.values()
            found["narrow"] += "narrow" in steps[0].answer.options
            found["rerouted"] += any(step.rerouted for step in steps)
            found["reports"] += any(step.answer.reports for step in steps)
        return {name: count / len(scenarios) for name, count in found.items()}

    plain, enriched, quiet = map(shares, training.values())
    assert [plain[name] for name in ("backup", "child", "narrow", "rerouted")] == [0] * 4
    assert [enriched[name] for name in ("backup", "child", "narrow")] == pytest.approx(
        [0.35, 0.3, 0.15], abs=0.04
    )
    assert enriched["rerouted"] > 0.15
    assert quiet["reports"] == 0 < plain["reports"]

    stacked = list(itertools.islice(curriculum("stacked", 0), 600))
    links = [{p.link for p in s.premises} for s in stacked]
    with_child = [
        s for s, own in zip(stacked, links, strict=True) if own & {"sub_agent", "co_agent"}
    ]
    assert len(with_child) / 600 == pytest.approx(0.3, abs=0.05)
    assert shares(with_child)["child"] == pytest.approx(0.5, abs=0.1)
    assert shares(with_child)["backup"] == pytest.approx(0.35, abs=0.1)
    assert shares(stacked)["backup"] == pytest.approx(0.35, abs=0.05) and shares(stacked)["narrow"]
    assert all(transcript(s, "compact") for s in stacked[:200])


def test_seeds_give_other_scenarios_within_the_compact_vocabulary(training):
    assert generate("star", 1) == generate("star", 1)
    assert generate("star", 1).premises != generate("star", 2).premises
    assert next(curriculum("plain", 1)).premises != training["plain"][0].premises
    words = {w for s in (*FROZEN, *training["enriched"]) for w in transcript(s, "compact").split()}
    assert words <= set(compact.vocabulary())
    with pytest.raises(ValueError, match="no family is called 'ring'"):
        generate("ring", 0)
