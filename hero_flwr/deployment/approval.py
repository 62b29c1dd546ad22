"""A site's operator reviews the outside code that the site has refused, and lists it in site.yaml."""

import json
import re
from pathlib import Path
from typing import Any

import yaml

from hero_flwr import files
from hero_flwr.config.reading import config_text
from hero_flwr.engine.client.admission import REFUSED
from hero_flwr.engine.client.site_file import read_site_file
from hero_flwr.errors import InputError


def waiting(kit: Path) -> list[dict[str, Any]]:
    allowed = read_site_file(kit / "site.yaml").allow.code
    folders = [path.parent for path in sorted((kit / REFUSED).glob("*/names.json"))]
    return [
        {"digest": folder.name, "names": files.read(folder / "names.json")["names"], "folder": str(folder)}
        for folder in folders
        if allowed != "any" and folder.name not in allowed
    ]


def approve(kit: Path, digest: str) -> None:
    """Only the list is rewritten, so the file keeps its comments."""
    path = kit / "site.yaml"
    allowed = read_site_file(path).allow.code
    if not re.fullmatch(r"[0-9a-f]{32}", digest):
        raise InputError(f"{digest} is no digest, which has 32 hexadecimal digits. See: hero deploy approve {kit}")
    if allowed == "any":
        raise InputError(f"This site runs any code. To limit that, add the line `allow: {{code: []}}` to {path}.")
    whole = config_text(path)
    key, value = _entry(yaml.compose(whole, yaml.SafeLoader), "allow.code", path)
    is_block = isinstance(value, yaml.SequenceNode) and not value.flow_style
    end = (value.value[-1] if is_block else value).end_mark.index
    listed = json.dumps(list(dict.fromkeys([*allowed, digest])))
    files.write_bytes(path, f"{whole[: key.end_mark.index]}: {listed}{whole[end:]}".encode())


def _entry(node: Any, dotted: str, path: Path) -> tuple[yaml.Node, yaml.Node]:
    for key, value in node.value:
        if key.value == dotted:
            return key, value
        if dotted.startswith(f"{key.value}.") and isinstance(value, yaml.MappingNode):
            return _entry(value, dotted.partition(".")[2], path)
    raise InputError(f"allow.code is not written out in {path}. Add the digest to that list by hand.")
