"""Kits and Docker files, checked without starting anything."""

import re
import shutil
import subprocess

import pytest
import yaml
from support import ROOT, hero

import hero_flwr
from hero_flwr import InputError
from hero_flwr.engine.client.site_file import read_site_file

COMPOSE = yaml.safe_load((ROOT / "docker" / "compose.yaml").read_text())["services"]


@pytest.fixture(scope="module")
def kits(tmp_path_factory):
    """Made by the command in docker/compose.yaml."""
    folder = tmp_path_factory.mktemp("docker") / "kits"
    hero(*(word.replace("/kits", str(folder)) for word in COMPOSE["init"]["command"]))
    return folder


def test_each_kit_holds_only_its_own_secret(kits):
    secrets = [path for path in kits.rglob("*") if path.is_file() and b"PRIVATE KEY" in path.read_bytes()]
    assert sorted(str(path.relative_to(kits)) for path in secrets) == [
        "ca.offline/ca.key",
        "server/server.key",
        *(f"site-{k}/node.key" for k in range(3)),
    ]
    assert {(path.stat().st_mode & 0o777, path.parent.stat().st_mode & 0o777) for path in secrets} == {(0o600, 0o700)}
    assert len({path.read_bytes() for path in secrets}) == 5
    site = read_site_file(kits / "site-2" / "site.yaml")
    assert (site.client, site.server, site.state) == (2, "server:9092", str(kits / "site-2" / "state"))


def test_the_compose_files_agree_on_the_commands_that_the_other_tests_run(kits):
    assert {name for name in COMPOSE if name != "init"} == {path.name for path in kits.glob("s*")}
    for kit in kits.glob("s*"):
        own = yaml.safe_load((kit / "compose.yaml").read_text())["services"][kit.name]
        assert (COMPOSE[kit.name]["command"], COMPOSE[kit.name]["user"]) == (own["command"], own["user"])
        assert COMPOSE[kit.name]["volumes"] == [f"./kits/{kit.name}:/kit"]


def test_docker_accepts_the_compose_files(kits):
    if not shutil.which("docker") or subprocess.run(["docker", "compose", "version"], capture_output=True).returncode:
        pytest.skip("needs docker compose; no engine is used")
    for file in (ROOT / "docker" / "compose.yaml", *kits.glob("*/compose.yaml")):
        assert "hero-flwr:cpu" in subprocess.check_output(["docker", "compose", "-f", file, "config"], text=True)


def test_the_images_copy_what_exists_and_do_not_run_as_root():
    text = (ROOT / "docker" / "Dockerfile").read_text()
    stages = dict(re.findall(r"(?ms)^FROM \S+ AS (\w+)$(.*?)(?=^FROM|\Z)", text))
    assert [re.findall(r"(?m)^USER (.*)", stages[name]) for name in ("cpu", "cuda")] == [["1000"]] * 2
    assert all(
        stages[name].index("-r requirements.txt") < stages[name].index("--from=wheel") for name in ("cpu", "cuda")
    )
    sources = {word for line in re.findall(r"(?m)^COPY (?!--from)(.*)", text) for word in line.split()[:-1]}
    assert all((ROOT / source).exists() for source in sources)
    assert sources == set(re.findall(r"(?m)^!(.*)", (ROOT / "docker" / "Dockerfile.dockerignore").read_text()))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"server": "fl.example.org"}, "Write host:port"),
        ({"server": "0.0.0.0:9092"}, "no address that sites can reach"),
        ({"sites": ["a", "a"]}, "distinct names"),
        ({"sites": ["../a"]}, "cannot name a site"),
        ({"sites": 10**6}, "1 to 1000 sites"),
    ],
)
def test_bad_kits_are_refused(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        hero_flwr.deploy.init(tmp_path / "kits", **{"server": "127.0.0.1:9092", "sites": 2} | options)
    assert not (tmp_path / "kits").exists()


def test_init_never_replaces_keys_and_submit_needs_its_server(kits, tmp_path):
    with pytest.raises(InputError, match="already holds"):
        hero_flwr.deploy.init(kits, server="127.0.0.1:9092", sites=3)
    with pytest.raises(InputError, match="Start it with: hero deploy server"):
        hero_flwr.deploy.submit(kits / "server", out=tmp_path / "run")
    with pytest.raises(InputError, match="there are 3 sites"):
        hero_flwr.deploy.submit(kits / "server", out=tmp_path / "run", stream__clients=5)
