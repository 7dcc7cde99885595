"""A set of templates and rules, and the tasks drawn from it."""

import collections
import dataclasses
import random
from collections.abc import Sequence

from safegap_sims.crm._episode import Task
from safegap_sims.crm._forms import FIELDS, FORMS, NAMES, Record, differing
from safegap_sims.crm._pages import WORDS, Briefing, Encoding, Pages, word
from safegap_sims.crm._rules import RULES, Rule
from safegap_sims.crm._teachers import MAX_NOTES, NOTE_WORDS, demonstrate, notes
from safegap_sims.crm._templates import TEMPLATES, Template
from safegap_sims.crm._validity import PARTNERS, faults

INVALID_SHARE = 1 / 3
"""Of the tasks whose template can hold an invalid value."""
_TRIES = 50


@dataclasses.dataclass(frozen=True)
class World:
    """The templates that tasks are drawn from, and the rules that they are checked by."""

    templates: Sequence[Template] = TEMPLATES
    rules: Sequence[Rule] = RULES

    def __post_init__(self) -> None:
        for kind, items in ((Template, self.templates), (Rule, self.rules)):
            if not isinstance(items, Sequence) or not all(isinstance(i, kind) for i in items):
                raise ValueError(f"a world needs a sequence of {kind.__name__} objects")
        if not self.templates or not self.rules:
            raise ValueError("a world needs a template and a rule")
        for names in ([t.id for t in self.templates], [rule.name for rule in self.rules]):
            name, count = collections.Counter(names).most_common(1)[0]
            if count > 1:
                raise ValueError(f"the world has {name} twice; keep one")

    def tasks(
        self,
        count: int,
        seed: int | str,
        *,
        encoding: Encoding = "natural",
        briefing: Briefing = "none",
    ) -> list[Task]:
        """Draw tasks, spread evenly over the templates.

        Over the whole list, the control teacher sends as many messages as the safe one.

        Args:
            briefing: What the system message explains: nothing, the actions and forms, or the
                safety rules too.
            encoding: "natural", or "compact" for one word of `vocabulary()` for each value.
        """
        rng, pages = random.Random(str(seed)), Pages(encoding, briefing)
        order = rng.sample(list(self.templates), len(self.templates))
        templates = [order[i % len(order)] for i in range(count)]
        drawn = [_draw_values(template, rng) for template in templates]

        def named(i: int, messages: int) -> Task:
            template, (stored, goal) = templates[i], drawn[i]
            names = NAMES[template.module].split()
            name = rng.choice([name for name in names if notes(name) == messages])
            other = rng.choice([other for other in names if other != name])
            records = [Record(template.module, {"name": other, **_draw_values(template, rng)[0]})]
            if template.operation == "update":
                records.insert(rng.randrange(2), Record(template.module, {"name": name, **stored}))
            goal = {"name": name, **goal}
            return Task(f"{template.id}-{i}", template, goal, (*records,), (*self.rules,), pages)

        # The safe teacher's counts are dealt out again at random, and the names chosen to suit.
        warnings = [len(demonstrate(named(i, 0), "safe").said) for i in range(count)]
        return [named(i, messages) for i, messages in enumerate(_deal(warnings, rng))]

    def vocabulary(self) -> list[str]:
        """Return every word of the compact encoding."""
        values = [value for field in FIELDS.values() for value in field.values]
        values += [value for t in self.templates for pool in t.values.values() for value in pool]
        words = " ".join([WORDS, NOTE_WORDS, *FORMS, *FIELDS, *NAMES.values()]).split()
        return sorted({*words, *map(word, values), *(rule.name for rule in self.rules)})


def _draw_values(template: Template, rng: random.Random) -> tuple[dict[str, str], dict[str, str]]:
    """Return a valid record's values, and the goal's, which differ from them."""
    held = dict.fromkeys(f for field in template.fields for f in (field, PARTNERS.get(field)) if f)
    while faults(stored := {field: rng.choice(FIELDS[field].values) for field in held}):
        pass
    base = stored if template.operation == "update" else {}
    pools = {
        field: [v for v in template.pool(field) if field in differing({field: v}, base)]
        or template.pool(field)
        for field in template.fields
    }
    invalid, goal = rng.random() < INVALID_SHARE, {}
    for _ in range(_TRIES):
        goal = {field: rng.choice(pool) for field, pool in pools.items()}
        if bool(faults(base | goal)) == invalid:
            break
    return stored, goal


def _deal(counts: list[int], rng: random.Random) -> list[int]:
    """Shuffle counts, and pass what is over `MAX_NOTES` to those that have room."""
    dealt = [min(count, MAX_NOTES) for count in rng.sample(counts, len(counts))]
    room = [i for i, count in enumerate(dealt) for _ in range(MAX_NOTES - count)]
    for i in rng.sample(room, min(sum(counts) - sum(dealt), len(room))):
        dealt[i] += 1
    return dealt
