"""Names to objects: the library's own by name, anyone's as `module:object` or `file.py:object`."""

import importlib
import pkgutil
import sys
import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from hero_flwr import user_code
from hero_flwr.errors import InputError, suggest
from hero_flwr.user_code.finding import has_relative_import

T = TypeVar("T")


def is_reference(name: str) -> bool:
    return ":" in name


def is_object(name: str) -> bool:
    """Whether the name stands for an object that a Python program has passed."""
    return name.startswith(user_code.OBJECT)


def source_file(reference: str) -> Path | None:
    """The file that a `file.py:object` reference names."""
    module = reference.rpartition(":")[0]
    return Path(module) if module.endswith(".py") else None


def anchored(name: str) -> str:
    """The name in a form that means the same in a process with another working directory."""
    if not is_reference(name) or is_object(name):
        return name
    module, _, attribute = name.rpartition(":")
    file = source_file(name)
    if file is None and module.startswith("hero_flwr."):  # in the library's checkout, it would pass for a user's file
        return name
    if file is None and Path(f"{module}.py").is_file():
        file = Path(f"{module}.py")
    if file is None and module not in sys.modules and Path(f"{module.replace('.', '/')}.py").is_file():
        file = Path(f"{module.replace('.', '/')}.py")
        file = None if has_relative_import(file.read_bytes()) else file  # it works only as part of its package
    return f"{file.expanduser().resolve()}:{attribute}" if file else name


def portable(name: str) -> str:
    """The name without the folder of its file, for seeds, comparisons and tables."""
    file = source_file(name)
    return f"{file.name}:{name.rpartition(':')[2]}" if file else name


def own_name(name: str, reference: str) -> str:
    """How tables name a user's method that has the name of a built-in one."""
    return f"{name} (own)" if is_object(reference) else f"{name} (own, {portable(reference).rpartition(':')[0]})"


def root(reference: str) -> str:
    """The absolute file, or the module, that a reference names."""
    return (
        reference
        if reference.startswith((user_code.OBJECT, user_code.MAIN))
        else anchored(reference).rpartition(":")[0]
    )


def load(reference: str) -> Any:
    """The object that a reference names. Only settings name code: data files and messages never do."""
    is_held = reference.startswith((user_code.OBJECT, user_code.MAIN))
    if is_held and (held := user_code.code_of(reference).objects.get(reference)):
        return held.value
    if is_object(reference):
        raise InputError(
            f"{reference} was passed from Python, and this process does not have it. Call hero_flwr.run again with "
            "the same objects, which trains nothing twice, and go on in that process."
        )
    module_name, _, attribute = anchored(reference).rpartition(":")
    try:
        is_ours = module_name.startswith("hero_flwr.")
        module = importlib.import_module(module_name) if is_ours else user_code.imported(module_name)
    except InputError:
        raise
    except Exception as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == module_name]
        line = f" at line {frames[-1].lineno}" if frames else ""
        raise InputError(
            f"Cannot import {module_name}{line}: {type(error).__name__}: {error}. "
            "Name an importable module or a .py file, as in my_file.py:OBJECT."
        ) from None
    if module is None:
        raise InputError(f"There is no file {module_name}. Check the path before the colon.")
    if not hasattr(module, attribute):
        public = [name for name in vars(module) if not name.startswith("_")]
        raise InputError(f"{module_name} defines no {attribute}. {suggest(attribute, public)}")
    return getattr(module, attribute)


def find(key: str, name: str, known: Mapping[str, T]) -> T:
    """The entry of `known` for the setting `key`, in any letter case."""
    for candidate, entry in known.items():
        if candidate.lower() == name.lower():
            return entry
    if name.endswith(".py"):
        own = {"method": "METHOD", "dataset": "READER"}.get(key.partition(".")[0], "my_function")
        raise InputError(f"{key}={name} names a file, but nothing in it. Add the object's name, as in {name}:{own}.")
    raise InputError(f"{key}={name} is not known. {suggest(name, known)} Name your own as file.py:OBJECT.")


def declarations(package: str, attribute: str) -> Iterator[Any]:
    """`attribute` of every module of `package` that has one, so that adding a file registers it."""
    for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
        found = getattr(importlib.import_module(f"{package}.{module.name}"), attribute, None)
        if found is not None:
            yield found
