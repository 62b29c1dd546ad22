"""Write docs/api.md from the signatures and docstrings of the public names: python docs/generate_api.py"""

import inspect
import re
from functools import cached_property
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import BaseModel

import hero_flwr

INTRODUCTION = """\
# Python API

```python
import hero_flwr

result = hero_flwr.run("demo", method="fedprox", train={"lr": 0.1}, out="runs/first")
print(result.afa, result.scores.head())
```

This page lists the names that programs build on. [own-method.md](own-method.md), [own-data.md](own-data.md) and
[models.md](models.md) show them in use. `python docs/generate_api.py` writes the page from the code.

Everything that version 0.1.0 defines in `api`, `carriers`, `clients`, `config`, `datasets`, `errors`, `methods`,
`models`, `strategies`, `streams` and `training` is public, whether or not it is listed here, unless its name starts
with `_`. Such a name keeps its import path. Its parameters keep their names, order and defaults, and a new parameter
has a default.
"""
TRAINING = ["loop", "data", "losses", "optimizers", "memory", "prototypes", "evaluation", "runtime", "vectors"]
SECTIONS = {
    "Running experiments": ["api", "api.status", "api.deploy", "contract.findings"],
    "Inside Flower": ["flower"],
    "Writing a method": ["methods", "strategies.base", "clients.base", "carriers"],
    "Trackers": ["engine.server.tracking"],
    "Settings": ["config"],
    "Datasets": ["datasets", "datasets.splits"],
    "Models": ["models"],
    "Streams": ["streams"],
    "Training": [f"training.{name}" for name in TRAINING],
    "Errors": ["errors"],
}
"""A package contributes its `__all__`, and a module the functions and classes that it defines."""


def public(module: ModuleType) -> dict[str, Any]:
    defined = [name for name, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
    values = {name: getattr(module, name) for name in getattr(module, "__all__", defined) if not name.startswith("_")}
    return {name: value for name, value in values.items() if inspect.isclass(value) or inspect.isroutine(value)}


def signature(value: Any) -> str:
    """Types are given by their bare names, and `self` is left out."""
    text = re.sub(r"<(?:built-in function|function|class) '?([\w.]+)[^>]*>", r"\1", str(inspect.signature(value)))
    text = re.sub(r"<function <lambda>[^>]*>", "...", text)
    text = re.sub(r"ForwardRef\('([^']*)'\)", r"\1", text)
    text = re.sub(r"(: |-> )'([^']*)'", r"\1\2", text)
    text = re.sub(r"(?<![\w'/.])(?:[a-z_]\w*\.)+(?=[A-Za-z_])|~", "", text)
    return re.sub(r"^\(self(, )?", "(", text)


def summary(value: Any) -> str:
    """The first paragraph of the value's own docstring. A dataclass without one has its signature there."""
    text = inspect.cleandoc(value.__doc__ or "")
    is_generated = inspect.isclass(value) and text.startswith(f"{value.__name__}(")
    return "" if is_generated else " ".join(text.split("\n\n")[0].split())


def item(title: str, value: Any) -> str:
    return f"- `{title}`" + (f"<br>{text}" if (text := summary(value)) else "")


def members(cls: type) -> list[str]:
    lines = []
    for name, member in vars(cls).items():
        if name.startswith("_") or (issubclass(cls, BaseModel) and name in dir(BaseModel)):
            continue
        if isinstance(member, property | cached_property):
            lines.append(item(name, member))
        elif inspect.isroutine(member):
            lines.append(item(name + signature(getattr(cls, name)), getattr(cls, name)))
    return lines


def class_parts(name: str, cls: type) -> list[str]:
    shown = [base for base in cls.__bases__ if base.__name__ not in ("object", "Generic", "Protocol")]
    bases = ["Flower's " * base.__module__.startswith("flwr.") + f"`{base.__name__}`" for base in shown]
    is_plain = not issubclass(cls, BaseModel | Exception | dict)
    sentences = [summary(cls), f"It extends {' and '.join(bases)}." if bases else ""]
    if issubclass(cls, BaseModel) and cls.model_fields:
        sentences.append("[settings.md](settings.md) describes its fields.")
    return [
        f"#### `{name}`",
        f"`{name}{signature(cls).removesuffix(' -> None')}`" if is_plain else "",
        " ".join(filter(None, sentences)),
        "\n".join(members(cls)),
    ]


def module_parts(module: ModuleType) -> list[str]:
    values = public(module)
    classes = {name: value for name, value in values.items() if inspect.isclass(value)}
    functions = [item(name + signature(value), value) for name, value in values.items() if name not in classes]
    parts = [f"### `{module.__name__}`", "\n".join(functions)]
    return parts + [part for name, cls in classes.items() for part in class_parts(name, cls)]


def top_level(modules: list[ModuleType]) -> str:
    homes: dict[int, str] = {id(module): module.__name__ for module in modules}
    for module in reversed(modules):
        homes |= {id(value): f"{module.__name__}.{name}" for name, value in public(module).items()}
    names = [name for name in dir(hero_flwr) if not name.startswith("_")]
    rows = [f"| `hero_flwr.{name}` | `{homes[id(getattr(hero_flwr, name))]}` |" for name in names]
    return "\n".join(["| Name | Described below as |", "|---|---|", *rows])


def page() -> str:
    sections = {title: [import_module(f"hero_flwr.{path}") for path in paths] for title, paths in SECTIONS.items()}
    everything = [module for modules in sections.values() for module in modules]
    parts = [INTRODUCTION.rstrip(), "## Top-level names", top_level(everything)]
    for title, modules in sections.items():
        parts += [f"## {title}", *(part for module in modules for part in module_parts(module))]
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page())
