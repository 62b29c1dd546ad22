"""Public files, fetched only when `dataset.path` is unset, and checked against their checksums."""

import hashlib
import http.client
import os
import urllib.request
from pathlib import Path

from rich.console import Console
from rich.progress import DownloadColumn, Progress

from hero_flwr import files
from hero_flwr.datasets.base import Download, Reader
from hero_flwr.errors import InputError


def fetch(reader: Reader, folder: Path) -> Path:
    for download in reader.downloads:
        target = folder / download.filename
        if target.exists():
            continue
        try:
            if os.environ.get("HERO_OFFLINE", "0") not in ("", "0"):
                raise OSError("HERO_OFFLINE is set")
            _retrieve(download, target)
        except (OSError, http.client.HTTPException) as error:
            wanted = "".join(f"\n  {item.url}" for item in reader.downloads)
            raise InputError(
                f"Cannot download {reader.name}: {error}. Put these files in {folder}, "
                f"or in any folder that you name as dataset.path:{wanted}"
            ) from None
    return folder


def _retrieve(download: Download, target: Path) -> None:
    algorithm, expected = download.checksum.split(":")
    total = hashlib.new(algorithm, usedforsecurity=False)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.{os.getpid()}{files.PARTIAL}")
    bar = Progress(*Progress.get_default_columns(), DownloadColumn(), console=Console(stderr=True), transient=True)
    try:
        with urllib.request.urlopen(download.url, timeout=20) as response, partial.open("wb") as file, bar:
            task = bar.add_task(target.name, total=response.length)
            while block := response.read(1 << 20):
                total.update(block)
                file.write(block)
                bar.advance(task, len(block))
        if total.hexdigest() != expected:
            raise OSError(f"{target.name} has the {algorithm} checksum {total.hexdigest()}, not {expected}")
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
