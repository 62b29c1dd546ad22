"""Public files, fetched through pooch only when `dataset.path` is unset.

pooch checks each file's checksum and tries again after a failure. Its own downloader always starts at the first byte,
so it is given one that resumes.
"""

import http.client
import os
import shutil
import urllib.error
import urllib.request
from http import HTTPStatus
from pathlib import Path

from rich.console import Console
from rich.progress import DownloadColumn, Progress

from hero_flwr import files
from hero_flwr.datasets.base import Download, Reader
from hero_flwr.errors import InputError

RETRIES = 2
"""At each address. A broken connection that brought new bytes does not count."""
STALL_SECONDS = 20


class _TransferError(ValueError):
    """A failure that may pass. pooch tries again after a ValueError, as it does after a wrong checksum."""


def fetch(reader: Reader, folder: Path) -> Path:
    """Download the files that `folder` lacks. Of several processes, one does so while the others wait."""

    def missing() -> list[Download]:
        return [download for download in reader.downloads if not (folder / download.filename).exists()]

    if not missing():
        return folder
    try:
        if os.environ.get("HERO_OFFLINE", "0") not in ("", "0"):
            raise OSError("HERO_OFFLINE is set")
        folder.mkdir(parents=True, exist_ok=True)
        staging = folder.with_name(folder.name + files.PARTIAL)
        with files.file_lock(folder.with_name(f"{folder.name}.lock")):
            for download in missing():
                _retrieve(download, staging).replace(folder / download.filename)
            shutil.rmtree(staging, ignore_errors=True)
    except OSError as error:
        wanted = "".join(f"\n  {item.url}" for item in reader.downloads)
        raise InputError(
            f"Cannot download {reader.name}: {error}. Put these files in {folder}, "
            f"or in any folder that you name as dataset.path:{wanted}"
        ) from None
    return folder


def _retrieve(download: Download, staging: Path) -> Path:
    """The checked file, from the first address that delivers it."""
    import pooch

    name, failures = download.filename, []
    partial = staging / (name + files.PARTIAL)
    for url in (download.url, *download.mirrors):
        source = pooch.Pooch(staging, "", {name: download.checksum}, {name: url}, retry_if_failed=RETRIES)
        try:
            return Path(source.fetch(name, downloader=lambda url, output, _: _complete(url, partial).replace(output)))
        except (_TransferError, urllib.error.HTTPError) as error:
            failures.append(f"{url} failed ({error})")
        except ValueError:
            failures.append(f"{url} sent a file that does not have the checksum {download.checksum}")
    kept = f". The same command resumes after the {_size(partial):,} bytes that have arrived" * bool(_size(partial))
    raise OSError("; ".join(failures) + kept)


def _complete(url: str, partial: Path) -> Path:
    """Connect again and again, for as long as each connection leaves `partial` longer than it has been."""
    while True:
        before = _size(partial)
        try:
            _append(url, partial)
            return partial
        except urllib.error.HTTPError as error:
            if error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE and before:
                return partial  # nothing is left to send, so the checksum decides
            if error.code < 500 and error.code not in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS):
                raise
            raise _TransferError(error) from None
        except (OSError, http.client.HTTPException) as error:
            if _size(partial) <= before:
                raise _TransferError(error) from None


def _append(url: str, partial: Path) -> None:
    start = _size(partial)
    request = urllib.request.Request(url, headers={"Range": f"bytes={start}-"} if start else {})
    bar = Progress(*Progress.get_default_columns(), DownloadColumn(), console=Console(stderr=True), transient=True)
    with urllib.request.urlopen(request, timeout=STALL_SECONDS) as response:
        start = start if response.status == HTTPStatus.PARTIAL_CONTENT else 0  # a server may ignore the range
        with partial.open("ab" if start else "wb") as file, bar:
            task = bar.add_task(partial.stem, total=response.length and start + response.length, completed=start)
            while block := response.read1(1 << 20):
                file.write(block)
                bar.advance(task, len(block))
        if response.length:
            raise ConnectionError(f"the connection ended {response.length:,} bytes early")


def _size(file: Path) -> int:
    return file.stat().st_size if file.exists() else 0
