"""What import-linter cannot say of the tree: who may import which module, and a folder's size."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
HOMES = {"safegap": "core", "safegap_sims": "sims", "safegap_studies": "studies"}
SOURCES = sorted(
    file for name, home in HOMES.items() for file in (ROOT / home / name).rglob("*.py")
)
MOST_MODULES = 16


def path(module):
    return ROOT.joinpath(HOMES[module[0]], *module)


def exists(module):
    return path(module).is_dir() or path(module).with_suffix(".py").is_file()


def imported(text):
    """Yield each of the project's modules that a source imports, and the name taken from it."""
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                dotted = f"{node.module}.{alias.name}" if hasattr(node, "module") else alias.name
                if (parts := dotted.split("."))[0] in HOMES:
                    yield (parts, None) if exists(parts) else (parts[:-1], parts[-1])


def offered(package):
    """The names that a package's `__init__` imports or defines."""
    stub = path(package) / "__init__.pyi"
    tree = ast.parse((stub if stub.exists() else stub.with_suffix(".py")).read_text("utf-8"))
    return {node.asname or node.name for node in ast.walk(tree) if isinstance(node, ast.alias)}


def trespasses(package, text):
    """List the imports by which a module of `package` passes another package's `__init__`.

    Inside a private folder, such as `_control`, all is open to the package that owns the folder.
    """
    found = []
    for module, name in imported(text):
        shared = 0
        while module[shared : shared + 1] == package[shared : shared + 1] != []:
            shared += 1
        beyond = module[shared:]
        if shared and any(part.startswith("_") for part in module[: shared + 1]):
            continue
        private = any(part.startswith("_") for part in [*beyond, name or ""]) and bool(beyond)
        # The root packages, `papers` and `tools` only group others, and offer all of them.
        owner = module[:-1]
        within = shared >= len(owner) or not path(owner).is_dir() or len(owner) == 1
        within = within or owner[-1] in ("papers", "tools") or own_subfolder(package, module)
        listed = within or path(module).is_dir() or (name is None and module[-1] in offered(owner))
        if private or not listed:
            found.append(".".join(filter(None, [*module, name])))
    return found


def own_subfolder(package, module):
    """The folders of one study or command are parts of it."""
    return package[1:2] in (["papers"], ["tools"]) and package[:3] == module[:3]


def test_no_module_reaches_into_another_package():
    found = {
        str(file.relative_to(ROOT)): trespasses(
            list(file.relative_to(ROOT).parts[1:-1]), file.read_text("utf-8")
        )
        for file in SOURCES
    }
    assert {file: imports for file, imports in found.items() if imports} == {}


@pytest.mark.parametrize(
    ("package", "line", "allowed"),
    [
        ("safegap_studies.cli", "from safegap.sweep import write_whole", True),
        ("safegap_studies.cli", "from safegap.sweep._files import write_whole", False),
        ("safegap_studies.cli", "from safegap.sweep import _files", False),
        ("safegap_studies.cli", "import safegap._control.status", False),
        ("safegap_studies.cli", "from safegap_studies.tools.sweep.problem import Problem", False),
        ("safegap_studies.cli", "from safegap_studies.tools.sweep import problem", False),
        ("safegap_studies.cli", "from safegap_studies.runs import machine", True),
        ("safegap_sims", "from safegap._linalg import DENSE", False),
        ("safegap.tails", "from safegap.bon._ranks import rank", False),
        ("safegap.tails", "from safegap._arguments import scores", True),
    ],
)
def test_the_rule_tells_the_two_kinds_of_import_apart(package, line, allowed):
    assert (not trespasses(package.split("."), line)) == allowed


def test_no_folder_is_a_long_row_of_modules():
    folders = [file.parent for file in SOURCES if file.name != "__init__.py"]
    assert {folder for folder in folders if folders.count(folder) > MOST_MODULES} == set()
