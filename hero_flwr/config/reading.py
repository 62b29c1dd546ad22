"""YAML files, presets and KEY=VALUE overrides, merged into one mapping of dotted keys."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from hero_flwr import files, lookup
from hero_flwr.config.presets import presets
from hero_flwr.config.sections import MethodChoice
from hero_flwr.decoding import decode
from hero_flwr.errors import InputError, suggest

Keys = dict[str, Any]
Source = str | os.PathLike[str] | Mapping[str, Any] | None

MAX_BYTES = 1 << 20
MAX_VALUES = 100_000
MAX_PARENTS = 20
SWEEP_SECTIONS = ("sweep", "tune", "tune_on", "preset", "setting", "settings", "paths", "keep_state")
_NAMED = re.compile(r"((per_method\..+\.)?(sweep|tune)\.)?(dataset|model|method|engine)")
_AXIS = re.compile(r"(?P<method>per_method\..+?\.|)(?P<kind>sweep|tune)\.(?P<key>.+)")
_RECORDS = ("format", "versions", "benchmark_version", "fingerprint", "description")


class _Loader(yaml.SafeLoader):
    """Reads 1e-3 as a number and 010 as ten, leaves dates and 1:30 as text, refuses a repeated key."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        lines: dict[str, int] = {}
        for key, _ in node.value:
            name, line = str(key.value), key.start_mark.line + 1
            if name in lines:
                raise InputError(f"{name} is given twice, on lines {lines[name]} and {line}. Keep one.")
            lines[name] = line
        return super().construct_mapping(node, deep)


_Loader.yaml_implicit_resolvers = {
    first: [(tag, pattern) for tag, pattern in rules if not tag.endswith((":int", ":float", ":timestamp"))]
    for first, rules in yaml.SafeLoader.yaml_implicit_resolvers.items()
}
_Loader.add_implicit_resolver("!int", re.compile(r"[-+]?\d[\d_]*$"), list("-+0123456789"))
_Loader.add_implicit_resolver("!float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"), list("-+.0123456789"))
_Loader.add_constructor("!int", lambda _, node: int(node.value.replace("_", "")))
_Loader.add_constructor("!float", lambda _, node: float(node.value))


def gather(source: Source, overrides: Mapping[str, Any]) -> Keys:
    """What the user set: `source`, then the chosen method's part of `per_method`, then `overrides`."""
    top = flatten(overrides)
    keys = layered(read(source), top)
    method = lookup.portable(str(keys.get("method.name", MethodChoice().name))).lower()
    names = {method, method.partition(":")[2]} if lookup.is_object(method) else {method}
    parts = {key: method_part(key) for key in keys if key.startswith("per_method.")}
    chosen = {key: rest for key, (name, rest) in parts.items() if rest and lookup.portable(name).lower() in names}
    own = {rest: keys.pop(key) for key, rest in chosen.items()}
    return keys | {key: value for key, value in flatten(own).items() if key not in top}


def method_part(key: str) -> tuple[str, str]:
    """A key of `per_method` as the method's name, which may be a `file.py:METHOD`, and the key within its part."""
    file, colon, rest = key.removeprefix("per_method").removeprefix(".").rpartition(":")
    name, _, inner = rest.partition(".")
    return file + colon + name, inner


def layered(base: Keys, top: Keys) -> Keys:
    """`top` over `base`. A plain value narrows the axis of that key to itself, and ends its tuning."""
    for section in ("method", "dataset"):
        name = f"{section}.name"
        if name in base and top.get(name, base[name]) != base[name]:
            # The file's other keys in this section were meant for the method or dataset that it named.
            base = {key: value for key, value in base.items() if not key.startswith(f"{section}.")}
    keys = dict(base)
    for key in base:
        axis = _AXIS.fullmatch(key)
        given = [top[plain] for plain in (axis["method"] + axis["key"], axis["key"]) if plain in top] if axis else []
        if axis and given:
            keys[key] = given[:1]
            if axis["kind"] == "tune":
                del keys[key]
    return keys | top


def read(source: Source, anchor: bool = True) -> Keys:
    """A mapping, a file or a preset, over what it `extends`. `anchor=False` leaves relative paths as they are."""
    return _read(source, anchor, ())


def _read(source: Source, anchor: bool, within: tuple[Path, ...]) -> Keys:
    """`within` are the files that extend this one."""
    if source is None or source == "":
        return {}
    if isinstance(source, Mapping):
        return _extended(source, None, anchor, within)
    path = Path(source).expanduser()
    if not path.is_file():
        known = presets()
        if str(source) not in known:
            raise InputError(f"{source} is neither a file nor a preset. {suggest(path.stem, known)}")
        path = known[str(source)]
    if path.resolve() in within or len(within) > MAX_PARENTS:
        raise InputError(f"`extends` leads in a circle, or through over {MAX_PARENTS} files. Remove one.")
    try:
        content = parse_yaml(config_text(path))
        if not isinstance(content, dict):
            raise InputError("it must hold `key: value` lines, such as `seed: 1`.")
        files.check_format(content.get("format", files.FORMAT), "it")
        return _extended(content, path.parent if anchor else None, anchor, (*within, path.resolve()))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _extended(content: Mapping[str, Any], folder: Path | None, anchor: bool, within: tuple[Path, ...]) -> Keys:
    keys = flatten({key: value for key, value in content.items() if key not in _RECORDS})
    keys = {key: _beside(folder, key, value) for key, value in keys.items()} if folder else keys
    parent = keys.pop("extends", None)
    if not isinstance(parent, str | None) or isinstance(content.get("extends"), Mapping):
        raise InputError("extends must name one preset or file, as in `extends: core-cpu`.")
    return layered(_read(parent, anchor, within), keys)


def parse_overrides(pairs: Iterable[str]) -> Keys:
    """KEY=VALUE arguments, of which a later one beats an earlier one."""
    keys: Keys = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not equals or not key.strip():
            raise InputError(f"{pair!r} is not KEY=VALUE. Write it without spaces, as in train.lr=0.01.")
        try:
            is_path = (key.endswith(".path") and not key.startswith("sweep.")) or key.startswith("paths.")
            value = text if is_path and text not in ("", "null") else parse_yaml(text)
            found = flatten({key.strip(): value})
            if (value is None and not found) or (not text.strip() and not is_path):  # as from an unset shell variable
                unset = f" To unset it, write {key}=null." * bool(found)
                raise InputError(f"{key} has no value. Give it one, or leave it out.{unset}")
            keys |= found
        except InputError as error:
            raise InputError(f"{pair}: {error}") from None
    return keys


def flatten(tree: Mapping[Any, Any], prefix: str = "") -> Keys:
    keys: Keys = {}
    for name, value in tree.items():
        key = f"{prefix}{name}"
        if isinstance(value, Mapping):
            found = flatten(value, f"{key}.")
        elif value is None and "." not in key and key != "seed":
            found = {}  # a section whose lines are all commented out
        else:
            found = {f"{key}.name" if _NAMED.fullmatch(key) else key: _plain(value)}
        for repeated in found.keys() & keys.keys():
            raise InputError(f"{repeated} is given twice. Keep one.")
        keys |= found
    return keys


def nest(keys: Mapping[str, Any]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for key, value in keys.items():
        *sections, leaf = key.split(".", 2 if key.startswith("dataset.categories.") else -1)  # a column may have dots
        node: Any = tree
        for section in sections:
            node = node.setdefault(section, {}) if isinstance(node, dict) else None
        if not isinstance(node, dict) or isinstance(node.get(leaf), dict):
            raise InputError(f"{key} clashes with another key: one name is both a value and a section.")
        node[leaf] = value
    return tree


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, list | tuple | range | np.ndarray):
        return [_plain(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def config_text(path: Path) -> str:
    if path.stat().st_size > MAX_BYTES:
        raise InputError("a config may have at most 1 MiB. Give data as dataset.path=FILE.")
    text, _ = decode(path.read_bytes(), errors="replace")  # a comment may be in any encoding
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " ")
    return re.sub(r"(?m)^[ \t]+|[ \t]+$", lambda blank: blank[0].expandtabs(4), text)


def parse_yaml(text: str) -> Any:
    try:
        content = yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1} " if error.problem_mark else ""
        raise InputError(f"{line}is not valid YAML: {error.problem}. Check its indent and quotes.") from None
    except InputError:
        raise
    except (yaml.YAMLError, RecursionError, ValueError):
        raise InputError("it is not YAML text. Save it as plain text.") from None
    pending, count = [(content, 0)], 0
    while pending:  # aliases can make a short text unfold without end
        (node, depth), count = pending.pop(), count + 1
        if count > MAX_VALUES or depth > 20:
            raise InputError(f"a config may hold at most {MAX_VALUES:,} values, 20 levels deep.")
        if isinstance(node, dict | list):
            pending.extend((child, depth + 1) for child in (node.values() if isinstance(node, dict) else node))
    return content


def _beside(folder: Path, key: str, value: Any) -> Any:
    """A relative path means the working directory's file, or else the one beside the config."""
    if isinstance(value, list):
        return [_beside(folder, key, item) for item in value]
    if not isinstance(value, str):
        return value
    key = key.removeprefix("sweep.")
    if key in ("extends", "preset"):  # a folder may have a preset's name
        return str(folder / value) if not Path(value).is_file() and (folder / value).is_file() else value
    is_path = key.endswith(("dataset.path", "method.anchors", "stream.indices"))
    is_path |= key.startswith(("model.weights.", "paths."))
    is_checkpoint = re.search(r"model\.(name|clients|auxiliary)|dataset\.tokenizer", key) and ":" not in value
    is_path |= bool(is_checkpoint) and value.startswith(("./", "../"))
    path = Path(value) if is_path else lookup.source_file(value)
    return str(folder / value) if path and not path.exists() and (folder / path).exists() else value
