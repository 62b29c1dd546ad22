"""Where a method's files are, what they say of themselves, and what they may import."""

import ast
import runpy
import subprocess
import sys

import grimp
import pytest
from support import ROOT

from hero_flwr.methods import methods

PACKAGES = ("methods", "strategies", "clients")


@pytest.mark.parametrize("package", PACKAGES)
def test_a_package_has_one_entry_for_each_method_beside_its_base_and_families(package):
    entries = {path.stem for path in (ROOT / "hero_flwr" / package).iterdir()} - {"__pycache__"}
    assert entries == {*methods(), "__init__", "base", "families"}


@pytest.mark.parametrize("package", PACKAGES)
def test_every_file_opens_with_a_docstring(package):
    files = list((ROOT / "hero_flwr" / package).rglob("*.py"))
    assert len(files) > len(methods())
    assert [str(file) for file in files if not ast.get_docstring(ast.parse(file.read_text(encoding="utf-8")))] == []


def test_listing_methods_imports_no_torch():
    program = "import sys; from hero_flwr.methods import methods; print(len(methods()), 'torch' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, cwd=ROOT)
    assert done.stdout.split() == [str(len(methods())), "False"], done


@pytest.mark.parametrize(
    ("importer", "imported", "allowed"),
    [
        ("clients.new", "methods.new.losses", True),
        ("clients.new", "methods.families.synthesis", True),
        ("clients.new", "clients.base", True),
        ("clients.families.proxy", "clients.fedavg", True),
        ("strategies.can", "methods.target.meta_synthesis", True),
        ("strategies.target", "methods.can", False),
        ("clients.new", "methods.fot.subspaces", False),
        ("clients.new", "clients.fot", False),
        ("methods.new.losses", "methods.fot", False),
        ("methods.families.synthesis", "methods.target", False),
    ],
)
def test_the_import_contract_keeps_methods_apart(importer, imported, allowed):
    graph = grimp.ImportGraph()
    for pair in [(importer, imported), ("clients.fot", "clients.fedavg"), ("methods.can", "methods.target")]:
        graph.add_import(importer=pair[0], imported=pair[1])
    for package in PACKAGES:
        graph.add_module(package)
    options = {"packages": list(PACKAGES), "bases": ["* -> fedavg", "can -> target"]}
    contract = runpy.run_path(ROOT / "tests" / "import_contracts.py")["SeparateMethods"]("", {}, options)
    assert contract.check(graph, verbose=False).kept == allowed
