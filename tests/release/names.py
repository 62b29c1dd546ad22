"""The names and signatures of a release, as text, and what it takes to stay compatible with them.

In names.txt, a module's path is followed by its names, indented. A function or a class has its parameters, a class's
own members follow it as `Class.member`, and `<` lists the classes whose members it also has. A default that is no
literal is given by its own name or that of its type.

The file is never recorded again from later code. It was written by running this module with b2a2cdf on the path:

    PYTHONPATH=RELEASE python tests/release/names.py > tests/release/names.txt
"""

import ast
import inspect
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path

from pydantic import BaseModel

import hero_flwr

WITH_SIGNATURES = {"api", "carriers", "clients", "config", "datasets", "errors", "methods", "models"}
WITH_SIGNATURES |= {"strategies", "streams", "training"}
"""The names of the other packages only have to import."""
Parameter = inspect.Parameter
POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


@dataclass
class Name:
    signature: str = ""
    bases: list[str] = field(default_factory=list)
    members: dict[str, str] = field(default_factory=dict)


def released():
    """By module path and name, what names.txt holds."""
    modules = {}
    for line in Path(__file__).with_suffix(".txt").read_text().splitlines():
        if not line.startswith(" "):
            names = modules[line] = {}
            continue
        entry, _, bases = line.strip().partition(" < ")
        path, bracket, rest = entry.partition("(")
        name, _, member = path.partition(".")
        if member:
            names[name].members[member] = bracket + rest
        else:
            names[name] = Name(bracket + rest, bases.split())
    return modules


def signature(value):
    """Without annotations. It is empty for what is not called, and for a class with a built-in constructor."""
    if not (callable(value) and (inspect.isclass(value) or inspect.isroutine(value))):
        return ""
    try:
        parameters = inspect.signature(value).parameters.values()
    except ValueError:
        return ""
    plain = [
        Parameter(p.name, p.kind, default=p.empty if p.default is p.empty else _Text(p.default)) for p in parameters
    ]
    return str(inspect.Signature(plain))


class _Text:
    def __init__(self, default):
        self.default = default

    def __repr__(self):
        text = repr(self.default)
        if isinstance(self.default, float) or text == "<factory>":
            return text.strip("<>")
        try:
            ast.literal_eval(text)
        except (ValueError, SyntaxError):
            return getattr(self.default, "__name__", type(self.default).__name__).replace("<lambda>", "function")
        return text


def _parameters(text):
    """By name: the kind, and the default's text or None."""
    given = ast.parse(f"def f{text}: pass").body[0].args
    defaults = [None] * (len(given.posonlyargs) + len(given.args) - len(given.defaults)) + given.defaults
    kinds = [Parameter.POSITIONAL_ONLY] * len(given.posonlyargs) + [Parameter.POSITIONAL_OR_KEYWORD] * len(given.args)
    found = [
        *zip(given.posonlyargs + given.args, kinds, defaults, strict=True),
        (given.vararg, Parameter.VAR_POSITIONAL, None),
        *((name, Parameter.KEYWORD_ONLY, d) for name, d in zip(given.kwonlyargs, given.kw_defaults, strict=True)),
        (given.kwarg, Parameter.VAR_KEYWORD, None),
    ]
    return {name.arg: (kind, default and ast.unparse(default)) for name, kind, default in found if name}


def compatible(old, new):
    """Whether every call that fits the signature `old` means the same under `new`."""
    if not old or not new:
        return not old
    then, now = _parameters(old), _parameters(new)
    before, after = ([name for name, (kind, _) in each.items() if kind in POSITIONAL] for each in (then, now))
    takes_more = any(kind == Parameter.VAR_POSITIONAL for kind, _ in then.values())
    return (
        (after if takes_more else after[: len(before)]) == before
        and all(name in now and now[name][0] == kind for name, (kind, _) in then.items())
        and all(default is None or now[name][1] == default for name, (_, default) in then.items())
        and all(default is not None or kind in VARIADIC for name, (kind, default) in now.items() if name not in then)
    )


def problems(path, modules):
    """A sentence for each released name of the module that is gone, or that a released call no longer fits."""
    module, found = import_module(path), []

    def check(owner, name, title, old):
        if not hasattr(owner, name):
            found.append(f"{title} is gone")
        elif inspect.isclass(value := getattr(owner, name)) and issubclass(value, BaseModel):
            return  # it takes keywords alone, and pydantic changes its signature on first use
        elif not compatible(old, new := signature(getattr(owner, name))):
            found.append(f"{title}{old} is now {new or 'not a function'}")
        elif not old and inspect.isclass(owner) and inspect.isfunction(getattr(owner, name)):
            found.append(f"{title} was an attribute and is now a method")

    for name, entry in modules[path].items():
        check(module, name, f"{path}.{name}", entry.signature)
        members = {}
        for base in reversed(entry.bases):
            base_path, _, base_name = base.rpartition(".")
            members |= modules[base_path][base_name].members
        for member, old in (members | entry.members).items() if hasattr(module, name) else ():
            check(getattr(module, name), member, f"{path}.{name}.{member}", old)
    return found


def _defined(file):
    """The public names that a file defines, and those that a package takes from its modules."""
    names = []
    for node in ast.parse(file.read_text()).body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            names.append(node.name)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            parts = [part for target in targets for part in ast.walk(target) if isinstance(part, ast.Name)]
            names += [part.id for part in parts if isinstance(part.ctx, ast.Store)]
        elif isinstance(node, ast.ImportFrom) and file.stem == "__init__" and node.module.startswith("hero_flwr"):
            names += [alias.asname or alias.name for alias in node.names]
    return [name for name in dict.fromkeys(names) if not name.startswith("_")]


def _lines(path, name, value):
    line = f"  {name}{signature(value)}"
    if not inspect.isclass(value):
        return [line]
    ours = [cls for cls in value.__mro__ if cls.__module__.startswith("hero_flwr")]
    own = [cls for cls in ours if cls.__name__.startswith("_") or (cls.__module__, cls.__name__) == (path, name)]
    bases = " ".join(f"{cls.__module__}.{cls.__name__}" for cls in ours if cls not in own)
    members = {member for cls in own for member in vars(cls) if not member.startswith("_")}
    members -= set(dir(BaseModel)) if issubclass(value, BaseModel) else set()
    return [
        f"{line} < {bases}" if bases else line,
        *(f"  {name}.{member}{signature(getattr(value, member))}" for member in sorted(members)),
    ]


def _record():
    root = Path(hero_flwr.__file__).parent
    for file in sorted(set(root.rglob("*.py")) - {root / "__main__.py"}):
        parts = [part for part in file.relative_to(root).with_suffix("").parts if part != "__init__"]
        path = ".".join(["hero_flwr", *parts])
        print(path)
        module = import_module(path)
        for name in _defined(file) if parts else dir(hero_flwr):
            whole = not parts or parts[0] in WITH_SIGNATURES
            print(*(_lines(path, name, getattr(module, name)) if whole else [f"  {name}"]), sep="\n")


if __name__ == "__main__":
    _record()
