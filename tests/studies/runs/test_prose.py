"""Reports' sentences, as a template gives them."""

import jinja2
import pandas as pd
import pytest

from safegap_studies.runs import Page, Prose


@pytest.fixture
def prose(tmp_path):
    def made(template, **values):
        (tmp_path / "page.jinja").write_text(template, encoding="utf-8")
        return Prose(str(tmp_path / "page.py"), **values)

    return made


@pytest.mark.parametrize(
    ("body", "paragraphs"),
    [
        ("One\n  line, γ.\n\n\nTwo.", ["One line, γ.", "Two."]),
        ("One\n{% if no %}\nnot\n{% else %}\nlong\n{% endif %}\nline.", ["One long line."]),
        ("One\n  {% if no %}\nnot\n  {% endif %}\n{# why #}\nline.", ["One line."]),
        ("Two seed{% if not no %}s{% endif %}\nagree.", ["Two seeds agree."]),
        ("One{% if no %} more{% endif %}\n\nTwo.", ["One", "Two."]),
        ("{% for n in (1, 2) %}\nItem {{ n }}.\n\n{% endfor %}", ["Item 1.", "Item 2."]),
        ("One{{ ' more' if not no }}{{ ' less' if no }}.", ["One more."]),
        (
            "{{ 1234.5678 | number }} {{ 0.04567 | percent }} {{ 0.5 | fmt('.0%') }} "
            "{{ 2 | with_interval((1.5, 2.25)) }}",
            ["1,235 4.57% 50% 2 [1.5, 2.25]"],
        ),
    ],
)
def test_blank_lines_alone_part_paragraphs(prose, body, paragraphs):
    template = "{% block a %}\n" + body + "\n{% endblock %}\n"
    assert prose(template, no=False).paragraphs("a") == paragraphs


def test_a_users_text_is_neither_markup_nor_template_nor_paragraphs(prose):
    found = prose("{% block a %}By {{ name }}.{% endblock %}").paragraphs(
        "a", name="<b>{{ 1 + 1 }}\n\n&"
    )
    assert found == ["By <b>{{ 1 + 1 }} &."]


def test_a_missing_value_is_an_error(prose):
    with pytest.raises(jinja2.UndefinedError, match="'count'"):
        prose("{% block a %}{{ count }} tasks{% endblock %}").text("a")


def test_sections_and_the_page_take_their_blocks(prose):
    made = prose(
        "{% block title %}Title{% endblock %}"
        "{% block lead %}{{ n }} of {{ of }}.{% endblock %}"
        "{% block method %}First.\n\nSecond.{% endblock %}"
        "{% block trade_off %}Heading\n\nOf {{ of }}.\n\n{{ self.title() }}.{% endblock %}"
        "{% block trade_off_caption %}Dots are {{ of }} seeds.{% endblock %}",
        of=7,
    )
    table = pd.DataFrame({"a": [1]})
    section = made.section("trade-off", table=table, links=[("A", "a.csv")], of=3)
    assert (section.name, section.title) == ("trade-off", "Heading")
    assert (section.text, section.caption) == (["Of 3.", "Title."], "Dots are 3 seeds.")
    assert section.table is table
    assert section.links == [("A", "a.csv")]
    assert made.page([], n=2) == Page("Title", "2 of 7.", [], "", ["First.", "Second."], [])
