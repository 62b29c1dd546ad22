"""Places in a user's code that can explain why two runs differ."""

import ast
import hashlib
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from types import FunctionType, ModuleType

from hero_flwr.user_code import Code
from hero_flwr.user_code.sources import syntax

_SEEDABLE = ("default_rng", "RandomState", "Random", "SeedSequence", "PCG64", "seed")
_UNSEEDABLE = ("urandom", "SystemRandom", "uuid1", "uuid4", "time", "time_ns", "perf_counter", "now", "getpid")
_DRAWS = ("rand", "randn", "randint", "randperm", "normal", "uniform", "random", "permutation", "Linear")


def module_state(code: Code) -> dict[str, str]:
    """A hash of each global and class attribute of the user's imported files, under the words that name it."""
    files, found = {str(path): name for path, name in code.names.items()}, {}
    for module in [module for module in list(sys.modules.values()) if type(module) is ModuleType]:
        loader = vars(module).get("__loader__")
        if (file := files.get(str(vars(module).get("__file__")))) and getattr(
            loader, "stamp", ""
        ) in code.stamps.values():
            for name, value in _values(module, module.__name__):
                with suppress(Exception):  # the bytes are only hashed, and what has none is passed over
                    found[f"{name} in {file}"] = hashlib.sha256(pickle.dumps(value)).hexdigest()
    return found


def _values(holder: object, module: str) -> Iterator[tuple[str, object]]:
    for name, value in list(vars(holder).items()):
        if name.startswith(("__", "_abc_")) or isinstance(value, ModuleType):
            continue
        if isinstance(value, FunctionType):
            yield f"a default argument or attribute of {name}", (value.__defaults__, vars(value))
        elif not isinstance(value, type):
            yield name, value
        elif value.__module__ == module and isinstance(holder, ModuleType):
            yield from ((inner if " " in inner else f"{name}.{inner}", item) for inner, item in _values(value, module))


def unseeded_calls(code: Code) -> list[str]:
    """Generators made without a seed, the clock, and draws while a file is imported, before anything is seeded."""
    found = []
    for path, name in code.names.items():
        tree = syntax(code.texts[path]) or ast.Module([], [])
        functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.Lambda)]
        deferred = {inner for function in functions for inner in ast.walk(function)}
        for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
            called = ast.unparse(call.func).rpartition(".")[2]
            has_seed = any(ast.unparse(value) != "None" for value in [*call.args, *(k.value for k in call.keywords)])
            if (
                called in _UNSEEDABLE
                or (called in _SEEDABLE and not has_seed)
                or (called in _DRAWS and call not in deferred)
            ):
                found.append(f"{ast.unparse(call)[:60]} in {name}, line {call.lineno}")
    return found


def private_attributes(code: Code) -> list[str]:
    """The attributes starting with _ that a class with a `setup` or an `aggregate` names outside `setup`."""
    trees = [tree for text in code.texts.values() if (tree := syntax(text))]
    found = []
    for cls in (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ClassDef)):
        hooks = {node.name: node for node in cls.body if isinstance(node, ast.FunctionDef)}
        for name, hook in hooks.items() if hooks.keys() & {"setup", "aggregate", "round"} else ():
            used = (node for node in ast.walk(hook) if isinstance(node, ast.Attribute) and name != "setup")
            own = (node.attr for node in used if ast.unparse(node.value) == "self" and node.attr not in hooks)
            found += [f"{cls.name}.{attribute}" for attribute in own if attribute[0] == "_" and attribute != "_context"]
    return list(dict.fromkeys(found))
