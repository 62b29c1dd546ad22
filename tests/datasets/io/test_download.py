"""Downloads, against a loopback server that stalls, truncates, redirects and sends wrong bytes."""

import dataclasses
import hashlib
import http.server
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

import pytest

from hero_flwr import InputError, datasets
from hero_flwr.datasets.io import download

CONTENT = random.Random(0).randbytes(5000)


class Handler(http.server.BaseHTTPRequestHandler):
    """Each request takes the next step of the server's script. After its end, all goes well."""

    def do_GET(self):
        step = self.server.script.pop(0) if self.server.script else "whole"
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.server.requests.append((self.path, start))
        start = 0 if step.startswith("rangeless") else start
        status = 416 if start >= len(CONTENT) else step if step.isdigit() else 206 if start else 200
        body = b"" if int(status) > 206 else b"<html>" if step == "wrong" else CONTENT[start:]
        self.send_response(int(status))
        self.send_header("Location", "/moved")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if step == "slow":
            with suppress(OSError):
                for position in range(0, len(body), 500):
                    self.wfile.write(body[position : position + 500])
                    time.sleep(0.1)
            return
        self.wfile.write(body[:1000] if step.endswith(("cut", "stall")) else body)
        if step == "stall":
            self.server.ended.wait(10)

    def log_message(self, *_):
        pass


@pytest.fixture
def host(tmp_path, monkeypatch):
    monkeypatch.setenv("HERO_OFFLINE", "0")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda _: None))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        server.requests, server.script, server.ended = [], [], threading.Event()

        def fetch(*script, mirrors=()):
            server.script += script
            site = f"http://127.0.0.1:{server.server_port}"
            checksum = f"sha256:{hashlib.sha256(CONTENT).hexdigest()}"
            file = datasets.Download(f"{site}/file", checksum, [site + path for path in mirrors])
            reader = dataclasses.replace(datasets.readers()["mnist"], downloads=[file])
            return {path.name: path.read_bytes() for path in download.fetch(reader, tmp_path / "set").iterdir()}

        server.fetch = fetch
        yield server
        server.ended.set()
        server.shutdown()


@pytest.mark.parametrize(
    ("script", "starts"),
    [
        ("cut cut cut cut", [0, 1000, 2000, 3000, 4000]),
        ("cut 302", [0, 1000, 1000]),
        ("cut rangeless", [0, 1000]),
        ("503 429", [0, 0, 0]),
        ("cut wrong", [0, 1000, 0]),
    ],
)
def test_a_download_goes_on_from_what_has_arrived(host, script, starts):
    assert host.fetch(*script.split()) == {"file": CONTENT}
    assert [start for _, start in host.requests] == starts


def test_a_stalled_connection_is_replaced(host, monkeypatch):
    monkeypatch.setattr(download, "STALL_SECONDS", 0.5)
    assert host.fetch("stall") == {"file": CONTENT}
    assert host.requests[-1] == ("/file", 1000)


@pytest.mark.parametrize("script", ["404", "wrong wrong wrong", "cut 500 500 500"])
def test_the_mirror_takes_over(host, script):
    assert host.fetch(*script.split(), mirrors=["/mirror"]) == {"file": CONTENT}
    assert [path for path, _ in host.requests] == ["/file"] * len(script.split()) + ["/mirror"]


@pytest.mark.parametrize(("script", "paths"), [("slow", "/file /mirror"), ("slow 404 slow", "/file /mirror /file")])
def test_a_throttled_address_is_put_off_but_not_given_up(host, monkeypatch, script, paths):
    monkeypatch.setattr(download, "STALL_SECONDS", 0.45)
    assert host.fetch(*script.split(), mirrors=["/mirror"]) == {"file": CONTENT}
    assert [path for path, _ in host.requests] == paths.split()
    assert host.requests[-1][1] > 0


def test_a_failure_says_why_and_the_next_call_resumes(host, tmp_path):
    with pytest.raises(InputError, match=r"4,000 bytes early.*resumes after the 1,000 bytes"):
        host.fetch(*["rangeless-cut"] * 4)
    assert not list((tmp_path / "set").iterdir())
    assert host.fetch() == {"file": CONTENT}
    assert host.requests[4:] == [("/file", 1000)]
    assert not (tmp_path / "set.partial").exists()


def test_a_partial_file_that_is_whole_is_only_checked(host, tmp_path):
    (tmp_path / "set.partial").mkdir()
    (tmp_path / "set.partial" / "file.partial").write_bytes(CONTENT)
    assert host.fetch() == {"file": CONTENT}
    assert host.requests == [("/file", len(CONTENT))]


def test_parallel_jobs_download_once(host):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: host.fetch(), range(4))) == [{"file": CONTENT}] * 4
    assert len(host.requests) == 1
