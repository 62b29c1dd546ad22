"""Public files, fetched through pooch only when `dataset.path` is unset.

pooch checks each file's checksum and tries again after a failure. Its own downloader always starts at the first byte,
so it is given one that resumes.
"""

import http.client
import shutil
import sys
import time
import urllib.error
import urllib.request
from collections import deque
from functools import partial
from http import HTTPStatus
from pathlib import Path

from rich.console import Console
from rich.progress import DownloadColumn, Progress

from hero_flwr import files
from hero_flwr.datasets.base import Download, Reader
from hero_flwr.errors import InputError
from hero_flwr.offline import is_offline

RETRIES = 2
"""At each address. A broken connection that brought new bytes does not count."""
STALL_SECONDS = 20
SLOW_BYTES_PER_SECOND = 250_000
"""An address that averages less over `STALL_SECONDS` is put off until the others have been tried."""


class _TransferError(ValueError):
    """A failure that may pass. pooch tries again after a ValueError, as it does after a wrong checksum."""


class _ThrottledError(Exception):
    """The address works, but another may be faster."""


def fetch(reader: Reader, folder: Path) -> Path:
    """Download the files that `folder` lacks. Of several processes, one does so while the others wait."""

    def missing() -> list[Download]:
        return [download for download in reader.downloads if not (folder / download.filename).exists()]

    if not missing():
        return folder
    try:
        if is_offline():
            raise OSError("HERO_OFFLINE is set")
        folder.mkdir(parents=True, exist_ok=True)
        staging = folder.with_name(folder.name + files.PARTIAL)
        lock = folder.with_name(f"{folder.name}.lock")
        if files.is_locked(lock):
            print(f"Waiting for another process that is downloading {reader.name}.", file=sys.stderr)
        with files.file_lock(lock):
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
    begun = staging / (name + files.PARTIAL)
    queue = deque((url, SLOW_BYTES_PER_SECOND if download.mirrors else 0) for url in (download.url, *download.mirrors))
    while queue:
        url, least_rate = queue.popleft()
        source = pooch.Pooch(staging, "", {name: download.checksum}, {name: url}, retry_if_failed=RETRIES)
        try:
            return Path(source.fetch(name, downloader=partial(_complete, begun, least_rate if queue else 0)))
        except _ThrottledError:
            queue.append((url, 0))
        except (_TransferError, urllib.error.HTTPError) as error:
            failures.append(f"{url} failed ({error})")
        except ValueError:
            failures.append(f"{url} sent a file that does not have the checksum {download.checksum}")
    kept = f". The same command resumes after the {_size(begun):,} bytes that have arrived" * bool(_size(begun))
    raise OSError("; ".join(failures) + kept)


def _complete(begun: Path, least_rate: float, url: str, output: str, _: object) -> None:
    """A downloader for pooch. It connects again for as long as each connection leaves `begun` longer than before."""
    while True:
        before = _size(begun)
        try:
            _append(url, begun, least_rate)
            break
        except urllib.error.HTTPError as error:
            if error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE and before:
                break  # nothing is left to send, so the checksum decides
            if error.code < 500 and error.code not in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS):
                raise
            raise _TransferError(error) from None
        except (OSError, http.client.HTTPException) as error:
            if _size(begun) <= before:
                raise _TransferError(error) from None
    begun.replace(output)


def _append(url: str, begun: Path, least_rate: float) -> None:
    start = _size(begun)
    request = urllib.request.Request(url, headers={"Range": f"bytes={start}-"} if start else {})
    bar = Progress(*Progress.get_default_columns(), DownloadColumn(), console=Console(stderr=True), transient=True)
    with urllib.request.urlopen(request, timeout=STALL_SECONDS) as response:
        start = start if response.status == HTTPStatus.PARTIAL_CONTENT else 0  # a server may ignore the range
        with begun.open("ab" if start else "wb") as file, bar:
            task = bar.add_task(begun.stem, total=response.length and start + response.length, completed=start)
            opened = time.monotonic()
            while block := response.read1(1 << 20):
                file.write(block)
                bar.advance(task, len(block))
                seconds = time.monotonic() - opened
                if seconds > STALL_SECONDS and file.tell() - start < least_rate * seconds:
                    raise _ThrottledError
        if response.length:
            raise ConnectionError(f"the connection ended {response.length:,} bytes early")


def _size(file: Path) -> int:
    return file.stat().st_size if file.exists() else 0
