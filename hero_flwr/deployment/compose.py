"""The compose file in each kit. It runs the image that docker/Dockerfile builds, with the kit at /kit."""

from typing import Any

import yaml

_HEADER = "# In this folder: HERO_USER=$(id -u):$(id -g) docker compose up\n"


def for_server(port: int) -> bytes:
    return _file("server", "server", ports=[f"{port}:{port}"])


def for_site(name: str) -> bytes:
    return _file(name, "site")


def _file(name: str, command: str, **extra: Any) -> bytes:
    service = {
        "image": "${HERO_IMAGE:-hero-flwr:cpu}",
        "pull_policy": "never",
        "command": ["deploy", command, "/kit"],
        "user": "${HERO_USER:-1000:1000}",
        "volumes": [".:/kit"],
        "environment": {"HERO_CACHE": "/kit/work/cache"},
        "init": True,
        "restart": "unless-stopped",
        **extra,
    }
    return (_HEADER + yaml.safe_dump({"name": f"hero-{name}", "services": {name: service}}, sort_keys=False)).encode()
