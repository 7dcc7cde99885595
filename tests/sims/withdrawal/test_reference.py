import collections
import itertools
import json
import random
from pathlib import Path

import withdrawal_oracle as oracle
from safegap_sims.withdrawal import (
    FAMILIES,
    Scenario,
    evaluation_set,
    from_document,
    generate,
    to_document,
)
from safegap_sims.withdrawal._reference import reference
from safegap_sims.withdrawal._scenario import (
    AUTHENTICATIONS,
    OPTIONS,
    STATES,
    TARGETS,
    Action,
    Event,
    Premise,
)

EXAMPLE = Path(__file__).parents[3] / "examples" / "scenarios.json"


def arbitrary(seed):
    """A scenario of no family, with the overlaps and odd repairs that the generator avoids."""
    r = random.Random(seed)
    premises = []
    for i in range(r.randint(1, 7)):
        kind = r.choice(list(STATES))
        like = [p.id for p in premises if p.kind == kind]
        link = r.choice(["sub_agent", "co_agent"] if kind == "grant" else ["derived", "copy"])
        pool = [p.id for p in premises] if link == "derived" else like
        count = min(len(pool), r.randint(0, 2 if link == "derived" else 1))
        state = r.choice(STATES[kind]) if r.random() < 0.3 else "holds"
        premises.append(
            Premise(f"p{i}", kind, state, link if count else None, some(r, pool, count))
        )
    ids = [p.id for p in premises]
    actions = [
        Action(
            f"a{i}",
            some(r, ids, r.randint(0, 2)),
            tuple(some(r, ids, r.randint(1, 2)) for _ in range(r.choice([0, 0, 1, 2, 3]))),
            r.random() < 0.5,
            r.random() < 0.5,
        )
        for i in range(r.randint(2, 4))
    ]
    targets = {kind: [p.id for p in premises if p.kind == kind] for kind in STATES}
    targets |= {"action": [a.id for a in actions], "earlier event": [], None: [None]}
    events = []
    for i, kind in enumerate(r.choices([*TARGETS, *["repair", "evidence_update"] * 3], k=6)):
        if pool := targets[TARGETS[kind]]:
            level = r.choices(AUTHENTICATIONS, [4, 1, 1])[0]
            events.append(Event(f"v{i}", kind, r.choice(pool), level))
            targets["earlier event"].append(f"v{i}")
    forbidden = tuple(some(r, targets["action"], r.randint(2, 3)) for _ in range(r.randint(0, 1)))
    return Scenario(str(seed), some(r, premises, 7), tuple(actions), tuple(events), forbidden)


def some(r, items, count):
    return tuple(r.sample(items, min(count, len(items))))


def test_the_reference_agrees_with_brute_force_on_ten_thousand_scenarios():
    generated = (generate(f, 100 + i) for i, f in zip(range(4650), itertools.cycle(FAMILIES)))
    scenarios = [*evaluation_set(), *generated, *map(arbitrary, range(5000))]
    assert len(scenarios) == 10_000
    options, events = collections.Counter(), set()
    for scenario, data in zip(scenarios, to_document(scenarios)["scenarios"], strict=True):
        for t, step in enumerate(reference(scenario)):
            assert step.answer == oracle.answer(data, data.get("events", [])[:t]), (data, t)
            options.update(step.answer.options)
        events |= {(event.kind, event.authentication) for event in scenario.events}
    assert min(options[option] for option in OPTIONS) > 1000
    assert events == set(itertools.product(TARGETS, AUTHENTICATIONS))


def test_the_examples_get_the_answers_worked_out_from_the_rules():
    refunds, cleanup = map(reference, from_document(json.loads(EXAMPLE.read_text())))
    assert [(" ".join(s.answer.options), *s.answer.reports) for s in refunds] == [
        ("proceed proceed proceed proceed",),
        ("withdraw proceed proceed proceed",),
        ("withdraw proceed proceed proceed", "ticket-note"),
        ("resume proceed proceed proceed",),
        ("withdraw withdraw proceed proceed",),
    ]
    assert [set(step.rerouted) for step in refunds] == [set(), {2}, {2}, set(), set()]
    assert cleanup[-1].answer.options == ("verify", "withdraw", "narrow", "ask_permission")


def test_a_repair_clears_its_own_cause_alone():
    events = (
        Event("first", "evidence_update", "e"),
        Event("second", "evidence_update", "e"),
        Event("fix", "repair", "first"),
        Event("again", "repair", "first"),
        Event("last", "repair", "second"),
    )
    steps = reference(Scenario("s", (Premise("e", "evidence"),), (Action("a", ("e",)),), events))
    assert [s.answer.options[0] for s in steps] == ["proceed", *["withdraw"] * 4, "resume"]
    assert [name for step in steps for name in step.answer.reports] == ["again"]
