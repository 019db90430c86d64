"""Imports point one way: a folder imports only from the rows above its own."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "surfrecon"
ROWS = [
    {"errors"},
    {"_support"},
    {"kernels", "spatial"},
    {"solvers"},
    {"learn", "formats"},
    {"cloud"},
    {"views"},
    {"samples"},
    {"sides"},
    {"mesh"},
    {"surface"},
    {"extract"},
    {"checks", "field"},
    {"export"},
    {"tiles"},
    {"terrain"},
    {"pipeline", "registration"},
    {"file_to_file"},
    {"__init__"},
    {"cli"},
    {"__main__"},
]
RANKS = {name: rank for rank, row in enumerate(ROWS) for name in row}


def imported(path):
    """The modules of the package that a file imports, at its top or inside a function."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("surfrecon."):
            yield node.module.removeprefix("surfrecon.")


@pytest.mark.parametrize("part", sorted(RANKS))
def test_imports_point_upward(part):
    paths = [*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/*.py")]
    homes = {module.split(".")[0] for path in paths for module in imported(path)}
    assert [home for home in homes - {part} if RANKS[home] >= RANKS[part]] == []


def test_every_part_has_its_row():
    assert {
        path.relative_to(PACKAGE).parts[0].removesuffix(".py") for path in PACKAGE.rglob("*.py")
    } <= set(RANKS)
