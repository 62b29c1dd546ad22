"""The seal of a run folder: the size and checksum of each file that a result rests on.

Every checkpoint holds the seal. A finished run also has it in run.json, since its state may be deleted.
A seal guards against accidents, such as an edit or a copy that was cut short. It is no signature.
"""

import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from hero_flwr import files, trees
from hero_flwr.config.identity import identity
from hero_flwr.config.reading import Keys, flatten
from hero_flwr.errors import DamageError

CHECKPOINT = "state/checkpoint.safetensors"
LOGS = ("scores.csv", "traffic.csv", "timing.csv", "diagnostics.csv", "metrics.csv", "class_counts.csv", "costs.csv")
Seal = dict[str, dict[str, Any]]
"""`files` has a [size, checksum] for each file, and `fields` a digest for each field of run.json."""


def damaged(path: Path, how: str) -> DamageError:
    return DamageError(
        f"{path} {how}. Restore it from a copy, or repeat the run with --fresh, which sets the damaged one aside."
    )


def seal(folder: Path, record: Mapping[str, Any], also: Iterable[str] = ()) -> Seal:
    """Of the files that never change once a run has begun, and of those of `also` that exist."""
    stream = (f"stream/{path.name}" for path in files.visible_entries(folder / "stream"))
    names = ["method.yaml", *stream, *(name for name in ("preprocessing.json", *also) if (folder / name).exists())]
    return {
        "files": {name: _measure(_plain((folder / name).read_bytes())) for name in names},
        "fields": {key: files.digest(value) for key, value in record.items() if key != "seal"},
    }


def require_intact(folder: Path, config: dict[str, Any] | None = None, trust_record: bool = False) -> None:
    """Raise DamageError for the first file that is not as the run left it.

    With `trust_record`, the seal in a finished run's run.json spares opening the checkpoint.
    """
    record = files.read(folder / "run.json")
    config = files.read(folder / "config.yaml") if config is None else config
    try:
        final = record.get("seal")
        saved = {} if final and trust_record else _checkpoint_header(folder)
        is_over = (folder / "results.csv").exists() and (not saved or saved["round"] == _rounds(folder, saved))
        if final and is_over:
            _require_sealed(folder, record, final, is_over)
        if "seal" in saved:
            _require_sealed(folder, record, saved["seal"], is_over)
        for name, size in saved["logs"].items() if saved and "seal" not in saved else ():
            _require_file(folder / f"{name}.csv", size, None, grows=not is_over)
        require_settings(folder, record, config)
        if "settings" not in record and saved:
            _require_settings_elsewhere(folder, config)
    except (KeyError, TypeError, AttributeError) as error:
        raise damaged(folder / "run.json", f"is damaged, or a file beside it is ({error!r})") from None


def require_settings(folder: Path, record: Mapping[str, Any], config: dict[str, Any]) -> None:
    """config.yaml must say what the run began with."""
    if "settings" in record:
        _require_equal(folder, record["settings"], identity(config))


def _checkpoint_header(folder: Path) -> dict[str, Any]:
    path = folder / CHECKPOINT
    return trees.peek(path, ("round", "logs", "seal")) if path.exists() else {}


def _rounds(folder: Path, saved: Mapping[str, Any]) -> int:
    name = "stream/participation.json"
    if "seal" in saved:
        size, checksum = saved["seal"]["files"][name]
        _require_file(folder / name, size, checksum, grows=False)
    return sum(map(len, files.read(folder / name)["rounds"]))


def _require_sealed(folder: Path, record: Mapping[str, Any], seal: Seal, is_over: bool) -> None:
    for key, digest in seal["fields"].items():
        if files.digest(record.get(key)) != digest:
            raise damaged(folder / "run.json", f"has been edited, or is another run's: its {key} differs")
    for name, (size, checksum) in seal["files"].items():
        _require_file(folder / name, size, checksum, grows=name in LOGS and not is_over)


def _require_file(path: Path, size: int, checksum: int | None, grows: bool) -> None:
    """A log that still `grows` may have rows of an unfinished round after `size`, and must keep its offsets."""
    if not path.is_file():
        raise damaged(path, "is missing")
    raw = path.read_bytes()
    for content in [raw[:size]] if grows else [raw, _plain(raw)]:
        if len(content) == size and checksum in (None, zlib.crc32(content)):
            return
    raise damaged(path, "is shorter than when the run wrote it" if len(raw) < size else "has been edited")


def _require_settings_elsewhere(folder: Path, config: dict[str, Any]) -> None:
    """A run without a record of its settings still has most of them in method.yaml and in its stream."""
    card, stream = folder / "method.yaml", folder / "stream" / "config.yaml"
    try:
        values = {key: item["value"] for key, item in files.read(card)["hyperparameters"].items()}
    except (KeyError, TypeError, AttributeError):
        values = {}
    if not values.keys() >= {"train.lr", "train.pretrain_epochs"}:
        raise damaged(card, "is cut short")
    dealt = {f"stream.{key}": value for key, value in files.read(stream)["stream"].items()}
    then, now = identity(flatten(values) | dealt), identity(config)
    then = {key: value for key, value in then.items() if now.get(key) is not None or not key.startswith("stream.")}
    _require_equal(folder, then, {key: now.get(key) for key in then})


def _require_equal(folder: Path, then: Keys, now: Keys) -> None:
    if keys := [key for key in then | now if (key in then, then.get(key)) != (key in now, now.get(key))]:
        listed = "; ".join(
            f"{key} is {now.get(key, 'missing')} there, and the run had {then.get(key, 'none')}" for key in keys[:5]
        )
        raise damaged(folder / "config.yaml", f"has been edited: {listed}")


def _plain(content: bytes) -> bytes:
    """A checkout or an editor on Windows changes line ends and may add a mark, and neither changes a result."""
    return content.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")


def _measure(content: bytes) -> list[int]:
    return [len(content), zlib.crc32(content)]
