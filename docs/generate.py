"""Write the reference pages that are made from the code: python docs/generate.py"""

import importlib
import json
import re
import runpy
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import numpy as np
from pydantic.fields import FieldInfo
from typer.main import get_command
from typer.utils import get_params_from_function

import hero_flwr
from hero_flwr.cli.main import app
from hero_flwr.config import Config, Settings
from hero_flwr.config.base import allowed_range, fields, source_of
from hero_flwr.config.reading import flatten
from hero_flwr.datasets import Reader, readers
from hero_flwr.deployment.kits import ServerFile
from hero_flwr.engine.client.site_file import SiteFile
from hero_flwr.methods import Method, methods
from hero_flwr.models import architectures, groups

TRACKS = {
    "": "Baselines, HERO-Core, graphs and HtFLlib",
    "personalized": "Personalized",
    "domain": "Domain generalization",
    "incremental": "Class-incremental",
    "online": "Online",
    "heterogeneous": "Heterogeneous streams",
    "pretrained": "On a frozen ViT",
}


def page(title: str, guide: str, parts: Iterable[str]) -> str:
    head = [f"# {title}\n", f"`python docs/generate.py` writes this page from the code. See also {guide}.\n"]
    return "\n".join([*head, *filter(None, parts)])


def escaped(text: str) -> str:
    """Outside code spans, Markdown would take <class> for a tag and * for emphasis."""
    pieces = re.split(r"(`[^`]*`)", text)
    pieces[::2] = [piece.replace("<", "&lt;").replace("*", r"\*") for piece in pieces[::2]]
    return "".join(pieces)


def table(heads: list[str], rows: Iterable[list[str]]) -> str:
    lines = [" | ".join(escaped(cell).replace("|", r"\|") for cell in row) for row in (heads, *rows)]
    return "".join([f"| {lines[0]} |\n", f"|{'---|' * len(heads)}\n", *(f"| {line} |\n" for line in lines[1:])])


def shown(value: object) -> str:
    return "" if value in (None, "", {}, []) else f"`{json.dumps(value, ensure_ascii=False).strip(chr(34))}`"


def listed(names: Iterable[object]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def values(field: FieldInfo) -> str:
    kinds = [kind for kind in (field.annotation, *get_args(field.annotation)) if get_origin(kind) is Literal]
    return listed(get_args(kinds[0])) if kinds else allowed_range(field)


def keys_of(kind: type[Settings], prefix: str = "") -> str:
    """A table of settings. It has a column for the sources of the defaults if any of them names one."""
    found = dict(fields(kind, prefix))
    heads = ["Key", "Default", "Values", "Meaning"] + ["Source of the default"] * any(map(source_of, found.values()))

    def row(key: str, field: FieldInfo) -> list[str]:
        default = "required" if field.is_required() else shown(field.default)
        return [f"`{key}`", default, values(field), field.description or "", source_of(field) or ""][: len(heads)]

    return table(heads, (row(key, field) for key, field in found.items())) if found else ""


def method_keys(method: Method) -> list[str]:
    """The heading is the method's name alone, because other pages link to settings.md#<name>."""
    preferred = ", ".join(shown(f"{key}={value}") for key, value in flatten(method.defaults).items())
    return [
        f"### [`{method.name}`](methods/{method.name}.md)\n",
        "This method is an [approximation](extended.md#approximations).\n" * (method.fidelity == "approximation"),
        keys_of(method.settings, "method.") or "It has no settings of its own.\n",
        f"It changes these shared defaults: {preferred}.\n" * bool(preferred),
    ]


def settings_page() -> str:
    parts = ["## Shared settings\n", keys_of(Config), "## Methods\n"]
    parts += [part for method in methods().values() for part in method_keys(method)]
    parts += ["## Kits\n", "### `site.yaml`\n", keys_of(SiteFile), "### `server.yaml`\n", keys_of(ServerFile)]
    guide = "[how to give settings](running.md#giving-settings) and [each dataset's options](dataset-list.md)"
    return page("Settings", guide, parts)


def method_row(method: Method) -> list[str]:
    relies = ", ".join(key for key, holds in vars(method.assumptions).items() if holds is True)
    needs, learns = ", ".join(method.needs).replace("_", " "), method.assumptions.server_information
    link = f"[`{method.name}`](methods/{method.name}.md)"
    return [link, method.description, method.scored, needs, relies, learns, ", ".join(method.graphs), method.fidelity]


def methods_page() -> str:
    heads = ["Method", "Idea", "Scored model", "Needs", "Relies on", "The server also learns", "Graphs", "Fidelity"]
    parts = []
    for track, title in TRACKS.items():
        parts += [f"## {title}\n", f"This is HERO-Extended's [track](extended.md) `{track}`.\n" * bool(track)]
        parts.append(table(heads, (method_row(method) for method in methods().values() if method.track == track)))
    return page("Methods", "the [glossary](glossary.md) for fidelity, and [writing a method](own-method.md)", parts)


FIDELITY = """\
This page says which methods have been checked against their official code, and how closely they agree. In each
comparison, the official code's own functions or classes and ours ran on the same small inputs, with stand-ins for
imports and devices where needed. The official results are stored as numbers, and this command computes ours again:

<!-- not-run -->
```bash
.venv/bin/python -m pytest tests/official
```

"Within 1e-5" is the bound that the test enforces on the largest difference, as a share of the largest official value.
"Differs" marks a known departure, and gives both results. Many comparisons need the settings beside them, so they do
not vouch for the defaults. A comparison covers a step or a few rounds of what it names, and does not show that a
paper's results are reproduced.
"""


def official_comparisons() -> dict[str, list[Any]]:
    """Only their stored numbers are read, so the page is the same on every machine."""
    tests = str(Path(__file__).resolve().parents[1] / "tests")
    if tests not in sys.path:
        sys.path.append(tests)
    return importlib.import_module("official.comparison").comparisons()


def both_results(official: Sequence[float], ours: Sequence[float], most: int = 4) -> str:
    """The values that differ most, with enough digits to tell the two results apart."""
    places = sorted(sorted(range(len(ours)), key=lambda n: -abs(official[n] - ours[n]))[:most])
    for digits in range(4, 10):
        theirs, own = (", ".join(f"{values[n]:.{digits}g}" for n in places) for values in (official, ours))
        if theirs != own:
            break
    chosen = f" These are the {most} of {len(ours)} values that differ most." * (len(ours) > most)
    return f"The official code gives {theirs}, and ours {own}.".replace("-", "−") + chosen


def comparison_row(case: Any) -> list[str]:
    origin, _, files = case.source.partition(" ")
    repository, _, commit = origin.partition("@")
    source = f"[{repository}](https://github.com/{repository}/tree/{commit}) at {commit}, `{files}`"
    if case.differs:
        result = f"Differs. {both_results(case.official, case.recorded)} {case.differs}"
    else:
        bound = np.format_float_scientific(case.tolerance, trim="-", exp_digits=1)
        result = f"Within {bound}" if case.tolerance else "Equal"
    return [case.what, source, " ".join(map(shown, case.settings.split())), result]


def fidelity_section(method: Method, cases: list[Any]) -> list[str]:
    declared = f"Its fidelity is `{method.fidelity}`. {method.differences}".strip()
    heads = ["What was compared", "With", "Settings", "Result"]
    compared = table(heads, map(comparison_row, cases)) if cases else "It has not been compared with official code.\n"
    return [f"## [`{method.name}`](methods/{method.name}.md)\n", escaped(declared) + "\n", compared]


def fidelity_page() -> str:
    found = official_comparisons()
    cases = {name: found.get(name, []) for name in methods()}
    links = {name: f"[`{name}`](#{name})" for name in cases}
    missing = [links[name] for name in cases if not cases[name]]

    def row(method: Method) -> list[str]:
        differing = sum(bool(case.differs) for case in cases[method.name])
        return [links[method.name], method.fidelity, str(len(cases[method.name]) - differing), str(differing)]

    count = f"Of the {len(cases)} methods, {len(cases) - len(missing)} have a comparison."
    parts = [FIDELITY, count + f" These have none: {', '.join(missing)}." * bool(missing) + "\n"]
    heads = ["Method", "Declared fidelity", "Comparisons that agree", "Comparisons that differ"]
    parts.append(table(heads, map(row, methods().values())))
    parts += [part for method in methods().values() for part in fidelity_section(method, cases[method.name])]
    return page("Fidelity", "the [glossary](glossary.md) for the levels of fidelity", parts)


def reader_section(reader: Reader) -> list[str]:
    return [
        f"## `{reader.name}`\n",
        escaped(f"{reader.description}." + f" `dataset.path` is {reader.layout}." * bool(reader.layout)) + "\n",
        keys_of(reader.options, "dataset."),
    ]


def datasets_page() -> str:
    columns = ["tier", "modality", "scenario", "metric", "how_to_obtain"]
    rows = [
        [f"[`{entry['name']}`](#{entry['name']})", *(entry[column] or "" for column in columns)]
        for entry in hero_flwr.list("datasets")
    ]
    parts = [table(["Dataset", "Tier", "Samples", "Default scenario", "Metric", "How to obtain it"], rows)]
    parts += [part for reader in readers().values() for part in reader_section(reader)]
    return page("Dataset list", "[public datasets](datasets.md) and [your own data](own-data.md)", parts)


def models_page() -> str:
    single = [[f"`{name}`", ", ".join(item.modalities), item.description] for name, item in architectures().items()]
    mixed = [
        [f"`{name}`", listed(group.members), f"`{group.auxiliary or group.members[0]}`"]
        for name, group in groups().items()
    ]
    parts = ["## Architectures\n", table(["Name", "Takes", "Description"], single)]
    parts += ["## Groups\n", table(["Name", "Members, in order", "Auxiliary model"], mixed)]
    return page("Model list", "[choosing models](models.md)", parts)


def presets_page() -> str:
    folders: dict[str, list[list[str]]] = {}
    for entry in hero_flwr.list("presets"):
        folder = Path(entry["file"]).parent.relative_to(Path(hero_flwr.__file__).resolve().parents[1])
        folders.setdefault(folder.as_posix(), []).append([f"`{entry['name']}`", entry["description"]])
    parts = [f"## `{name}`\n\n{table(['Preset', 'Description'], rows)}" for name, rows in sorted(folders.items())]
    return page("Presets", "[how to give settings](running.md#giving-settings)", parts)


def parameter_row(command: Any, parameter: Any) -> list[str]:
    declared = get_params_from_function(command.callback)[parameter.name].default
    if parameter.param_type_name == "argument":
        name = parameter.metavar or parameter.name.upper()
    else:
        name = parameter.opts[0] + f" {parameter.type.name.upper()}" * (not parameter.is_flag)
    default = "required" if parameter.required else shown(str(parameter.default or ""))
    return [f"`{name}`", default, getattr(declared, "help", None) or ""]


def command_sections(command: Any, name: str) -> Iterator[str]:
    yield f"## `{name}`\n\n{escaped(command.help)}\n"
    if command.params:
        yield table(["Argument or flag", "Default", "Meaning"], (parameter_row(command, p) for p in command.params))
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from command_sections(subcommand, f"{name} {word}")


def pages() -> dict[str, str]:
    return {
        "commands.md": page("Commands", "[running](running.md)", command_sections(get_command(app), "hero")),
        "settings.md": settings_page(),
        "methods.md": methods_page(),
        "fidelity.md": fidelity_page(),
        "dataset-list.md": datasets_page(),
        "model-list.md": models_page(),
        "presets.md": presets_page(),
        "api.md": runpy.run_path(str(Path(__file__).with_name("generate_api.py")))["page"](),
    }


if __name__ == "__main__":
    for name, text in pages().items():
        (Path(__file__).parent / name).write_text(text)
