"""Imports point down the layers that docs/architecture.md lists."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "fastsom"
SOURCES = [path for path in sorted(PACKAGE.rglob("*.py")) if path != PACKAGE / "__init__.py"]

LAYERS = (ROOT / "docs/architecture.md").read_text("utf-8").split("\n## ")[1]
TABLE = re.findall(r"^\| (`.*?) \|", LAYERS, re.MULTILINE)
DEPTH = {name: depth for depth, cell in enumerate(TABLE) for name in re.findall(r"`(\w+)", cell)}


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "imports are absolute"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            continue
        yield from (name.split(".")[1] for name in names if name.startswith("fastsom."))


@pytest.mark.parametrize("path", SOURCES, ids=lambda path: path.relative_to(PACKAGE).as_posix())
def test_imports_point_down(path):
    own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
    depth = DEPTH[own]
    assert [part for part in imported_parts(path) if part != own and DEPTH[part] <= depth] == []
