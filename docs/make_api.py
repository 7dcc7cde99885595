"""Write `reference/api.md` from the docstrings of the public names: python docs/make_api.py

It reads the source and imports nothing, so the page is the same with any Python and any extras.
"""

import ast
import copy
import functools
import itertools
import re
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

ROOT = Path(__file__).parents[1]
FOLDERS = {"safegap": "core", "safegap_sims": "sims", "safegap_studies": "studies"}
PUBLIC = (
    "safegap",
    "safegap.lipschitz",
    "safegap.sweep",
    "safegap.bon",
    "safegap.tails",
    "safegap.hacking",
    "safegap_sims.linear",
    "safegap_sims.quadcopter",
    "safegap_sims.dialogue",
    "safegap_sims.crm",
    "safegap_sims.withdrawal",
    "safegap_sims.toolworld",
    "safegap_sims.vqa",
    "safegap_studies.learning.imitation",
    "safegap_studies.learning.policy_gradient",
    "safegap_studies.language",
    "safegap_studies.paft",
)
OPENING = """# API reference

The names on this page and the command line are the public interface, and later releases keep them.
Every other module, attribute and method may change. `python docs/make_api.py` writes the page from
the docstrings.
"""


def file_of(module: str) -> Path:
    """A package that loads lazily has its imports in a stub."""
    path = ROOT.joinpath(FOLDERS[module.partition(".")[0]], *module.split("."))
    return max(path.glob("__init__.py*")) if path.is_dir() else path.with_suffix(".py")


@functools.cache
def source(module: str) -> ast.Module:
    return ast.parse(file_of(module).read_text(encoding="utf-8"))


def definitions(body: Sequence[ast.stmt]) -> Iterator[tuple[str, ast.stmt, str]]:
    """Yield each name that a module or a class defines, with its statement and its docstring."""
    for node, after in itertools.pairwise([*body, None]):
        match node:
            case ast.FunctionDef() | ast.ClassDef():
                yield node.name, node, ast.get_docstring(node) or ""
            case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
                match after:
                    case ast.Expr(value=ast.Constant(value=str(text))):
                        yield name, node, " ".join(text.split())
                    case _:
                        yield name, node, ""


def find(module: str, name: str) -> tuple[ast.stmt, str]:
    """Follow a name's imports to its definition."""
    for defined, node, text in definitions(source(module).body):
        if defined == name:
            return node, text
    for node in ast.walk(source(module)):
        if isinstance(node, ast.ImportFrom) and any(alias.name == name for alias in node.names):
            return find(f"{module}." * node.level + str(node.module), name)
    raise LookupError(f"{module} lists {name} in __all__, and neither defines nor imports it")


def signature(function: ast.FunctionDef) -> str:
    arguments = copy.deepcopy(function.args)
    for node in ast.walk(arguments):
        if isinstance(node, ast.arg):
            node.annotation = None
    return re.sub(r"^(self|cls)\b(, )?", "", ast.unparse(arguments))


def markdown(docstring: str) -> Iterator[str]:
    for block in filter(None, docstring.split("\n\n")):
        heading, _, rest = block.partition("\n")
        if block.startswith(">>>"):
            yield f"```pycon\n{block}\n```"
        elif block.startswith(" "):
            yield f"```text\n{textwrap.dedent(block)}\n```"
        elif heading in ("Args:", "Raises:"):
            items = re.findall(r"^    (\S[^:]*): (.*(?:\n {8}.*)*)", rest, re.MULTILINE)
            raises = "Raises " * (heading == "Raises:")
            yield "\n".join(f"- {raises}`{name}`: {' '.join(text.split())}" for name, text in items)
        elif heading in ("Returns:", "Yields:"):
            yield f"**{heading}** {' '.join(rest.split())}"
        elif heading == "References:":
            sources = re.split(r"\n {4}(?=\S)", rest)
            yield f"**{heading}**"
            yield "\n".join(f"- {' '.join(cited.split())}" for cited in sources)
        else:
            yield block


def private_base(name: str) -> list[ast.stmt]:
    """The solvers' results share their fields through a private class."""
    bases = definitions(source("safegap._control.results").body)
    return next((n.body for b, n, _ in bases if b == name and isinstance(n, ast.ClassDef)), [])


def members(kind: ast.ClassDef) -> Iterator[str]:
    inherited = [node for base in kind.bases for node in private_base(ast.unparse(base))]
    for name, node, text in definitions([*kind.body, *inherited]):
        if name.startswith("_") and name != "__call__":
            continue
        if isinstance(node, ast.FunctionDef):
            is_property = any("property" in ast.unparse(d) for d in node.decorator_list)
            name += "" if is_property else f"({signature(node)})"
        elif isinstance(node, ast.Assign | ast.AnnAssign) and isinstance(node.value, ast.Constant):
            name += f" = {node.value.value!r}"
        summary, _, details = text.partition("\n\n")
        yield f"- `{name}`" + f": {' '.join(summary.split())}" * bool(summary)
        yield from (textwrap.indent(block, "  ") for block in markdown(details))


def entry(module: str, name: str) -> Iterator[str]:
    node, text = find(module, name)
    if not text:
        raise LookupError(f"{module}.{name} is public and has no docstring")
    returns = isinstance(node, ast.FunctionDef) and ast.unparse(node.returns or node) != "None"
    if returns and not re.search(r"^(Returns|Yields):$", text, re.MULTILINE):
        raise LookupError(f"{module}.{name} is public, and its docstring has no `Returns:`")
    body = node.body if isinstance(node, ast.ClassDef) else []
    call = next((made for defined, made, _ in definitions(body) if defined == "__init__"), node)
    arguments = f"({signature(call)})" if isinstance(call, ast.FunctionDef) else ""
    yield f"### {'class ' * isinstance(node, ast.ClassDef)}`{name}{arguments}`"
    yield from markdown(text)
    if isinstance(node, ast.ClassDef) and (listed := list(members(node))):
        yield "\n".join(listed)


def page() -> str:
    links = (f"- [`{module}`](#{module.replace('.', '')})" for module in PUBLIC)
    blocks = [OPENING.strip(), "\n".join(links)]
    for module in PUBLIC:
        blocks += [f"## `{module}`", *markdown(ast.get_docstring(source(module)) or "")]
        listing = find(module, "__all__")[0]
        assert isinstance(listing, ast.Assign)
        names = [
            name for name in ast.literal_eval(listing.value) if f"{module}.{name}" not in PUBLIC
        ]
        for name in sorted(names, key=lambda name: (name.isupper(), name[0].isupper(), name)):
            blocks += entry(module, name)
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    (ROOT / "docs/reference/api.md").write_text(page(), encoding="utf-8")
