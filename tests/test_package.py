"""The package's shape: its public names, the direction of its imports, and what importing does."""

import ast
import graphlib
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import fwfm_keras as fk

ROOT = Path(__file__).parents[1]


def test_every_public_name_is_listed_and_loads():
    assert {"FieldEncoder", "export", "train", "layers"} <= set(dir(fk))
    assert all(getattr(fk, name) for name in dir(fk))


def test_imports_between_subpackages_point_one_way():
    needs = defaultdict(set)
    for path in (ROOT / "fwfm_keras").rglob("*.py"):
        owner = path.relative_to(ROOT / "fwfm_keras").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("fwfm_keras"):
                names = (f"{node.module}.{alias.name}".split(".")[1] for alias in node.names)
                needs[owner] |= set(names) - {owner}
    order = list(graphlib.TopologicalSorter(needs).static_order())  # It raises for a cycle.
    assert order.index("data") < order.index("fields") < order.index("config")


# Lists every function in Keras and TensorFlow, before and after our import.
UNPATCHED = """
import gc; gc.disable()  # It would take a fifth of the time.
import sys, types, keras

def functions():
    libraries = ("keras", "tensorflow")
    modules = [module for name, module in list(sys.modules.items()) if name.startswith(libraries)]
    classes = [value for m in modules for value in vars(m).values() if isinstance(value, type)]
    owners = ((owner, dict(vars(owner))) for owner in (*modules, *classes))
    return {(id(owner), name): value for owner, own in owners for name, value in own.items()
            if type(value) is types.FunctionType}

before = functions()
import fwfm_keras as fk
keras.saving.load_model("model.keras")  # after the bare import
[getattr(fk, name) for name in dir(fk)]
after = functions()
assert len(before) > 10_000
assert [name for (key, name), value in before.items() if after.get((key, name)) is not value] == []
"""


def test_importing_patches_nothing_and_lets_keras_open_a_saved_model(tmp_path):
    fk.models.FwFM(fk.FieldLayout({"a": 3, "b": 3})).save(tmp_path / "model.keras")
    command = [sys.executable, "-c", UNPATCHED]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr[-2000:]
