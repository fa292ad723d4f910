import ast
import inspect
from pathlib import Path

import pytest

import rayabc

ROOT = Path(__file__).parent.parent
USERS_FILES = [*ROOT.glob("experiments/*.py"), *ROOT.glob("examples/*.py")]


@pytest.mark.parametrize("file", sorted(USERS_FILES), ids=lambda file: file.stem)
def test_experiments_and_examples_use_public_names_only(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "rayabc":
            assert node.attr in rayabc.__all__
        elif isinstance(node, ast.Import):
            assert not any(alias.name.startswith("rayabc.") for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("rayabc"):
            assert node.module in ("rayabc", "rayabc.models", "rayabc.experiments")


@pytest.mark.parametrize("name", [name for name in rayabc.__all__ if name != "__version__"])
def test_help_describes_every_public_name(name):
    thing = getattr(rayabc, name)
    assert thing.__doc__
    if callable(thing) and not name.endswith(("Error", "Warning", "Extra")):
        assert inspect.signature(thing).parameters
