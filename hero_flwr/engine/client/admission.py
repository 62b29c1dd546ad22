"""Whether a site runs a job at all. This reads the job's files as text, and imports nothing that they name."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hero_flwr import files, lookup
from hero_flwr.engine.client.site_file import Allow
from hero_flwr.errors import InputError, listing
from hero_flwr.streams.storage import FILES

REFUSED = "work/refused"
"""The folder of a kit in which code waits for review, under its digest."""
MOST_REFUSED = 20
_SETTINGS = {"run.json", "config.yaml", *(f"stream/{name}" for name in FILES)}


def require_allowed(allow: Allow, job: Path, kit: Path) -> None:
    config = files.read(job / "config.yaml")
    method = lookup.portable(str(config["method"]["name"]))
    if allow.methods is not None and method.lower() not in {lookup.portable(name).lower() for name in allow.methods}:
        raise InputError(
            f"it does not allow the method {method}. Its site.yaml has allow.methods: [{', '.join(allow.methods)}]"
        ).shareable()
    names, texts = outside_code(job)
    if allow.code == "any" or not (names or texts):
        return
    hashes = {name: hashlib.sha256(text).hexdigest() for name, text in texts.items()}
    digest = hashlib.sha256(json.dumps([names, hashes], sort_keys=True).encode()).hexdigest()[:32]
    if digest not in allow.code:
        _keep_for_review(kit / REFUSED / digest, names, texts)
        raise InputError(
            f"it has not approved the outside code {listing(list(map(lookup.portable, names)) or list(texts))}. "
            f"Its operator can review that in the kit's {REFUSED}, and run: hero deploy approve KIT {digest}"
        ).shareable()


def outside_code(job: Path) -> tuple[list[str], dict[str, bytes]]:
    """Every setting that could name code, even installed, or a checkpoint, and every file that is not a setting."""
    config = files.read(job / "config.yaml")
    naming = [config.get(key) for key in ("method", "model", "mods", "eval", "codec")] + [config["dataset"]["name"]]
    paths = {path.relative_to(job).as_posix(): path for path in sorted(job.rglob("*")) if path.is_file()}
    texts = {name: path.read_bytes() for name, path in paths.items() if name not in _SETTINGS}
    models = [(config.get("model") or {}).get(key) for key in ("name", "clients", "auxiliary")]
    checkpoints = (name for name in _texts([*models, config["dataset"].get("tokenizer")]) if "/" in name)
    return sorted({*filter(lookup.is_reference, _texts(naming)), *checkpoints}), texts


def _texts(node: Any) -> Iterator[str]:
    if isinstance(node, dict | list):
        for item in node.values() if isinstance(node, dict) else node:
            yield from _texts(item)
    else:
        yield str(node)


def _keep_for_review(folder: Path, names: list[str], texts: dict[str, bytes]) -> None:
    for name, text in texts.items():
        files.write_bytes(folder / "files" / name, text)
    files.write_json(folder / "names.json", {"names": names}, indent=2)
    for older in sorted(folder.parent.iterdir(), key=lambda path: path.stat().st_mtime)[:-MOST_REFUSED]:
        shutil.rmtree(older, ignore_errors=True)
