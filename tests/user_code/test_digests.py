import ast
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from own_code import write

from hero_flwr.user_code import syntax_digest
from hero_flwr.user_code.finding import gather

LEAVES = st.sampled_from(["0", "1", "1.0", "True", "None", "''", "'1'", "b'1'", "x", "y", "[]", "()"])
FORMS = ["({} + {})", "({} - {})", "f({}, {})", "f({}, k={})", "[{}, {}]", "({}, {})", "a[{}:{}]", "a[{}::{}]"]
EXPRESSIONS = st.recursive(
    LEAVES, lambda inner: st.builds(str.format, st.sampled_from(FORMS), inner, inner), max_leaves=4
)


@given(EXPRESSIONS, EXPRESSIONS)
@settings(max_examples=300, derandomize=True, database=None, deadline=None)
def test_two_texts_have_one_digest_exactly_when_they_are_one_program(first, second):
    plain, dressed = f"v = {first}", f'"""About."""\r\n# why\r\nv = (\r\n  {second}  # so\r\n)\r\n'
    is_same = ast.dump(ast.parse(first)) == ast.dump(ast.parse(second))
    assert (syntax_digest(plain.encode()) == syntax_digest(b"\xef\xbb\xbf" + dressed.encode())) == is_same


def test_indentation_counts_where_it_changes_the_program():
    assert syntax_digest(b"if a:\n  b()\nc()") != syntax_digest(b"if a:\n  b()\n  c()")


@pytest.mark.parametrize(
    ("line", "found"),
    [
        ("import os, torch, hero_flwr.api, no_such_module", []),
        ("def f():\n    import near", ["near.py"]),
        ("from pack import inner", ["near.py", "pack/__init__.py", "pack/inner.py"]),
        ("from bare.sub.leaf import X", ["bare/sub/leaf.py"]),
        ("import importlib\nimportlib.import_module('near')", ["near.py"]),
        ("CLIENT = 'near:Client'\nDEVICE = 'cuda:0'", ["near.py"]),
    ],
)
def test_local_imports_are_followed_and_installed_ones_are_not(tmp_path, line, found):
    others = {"near.py": "import main", "pack/__init__.py": "", "pack/inner.py": "import near", "bare/sub/leaf.py": ""}
    write(tmp_path, {"main.py": line, "unused.py": "", **others})
    assert sorted(gather(f"{tmp_path}/main.py", [*sys.path, str(tmp_path)]).digests) == sorted(["main.py", *found])
