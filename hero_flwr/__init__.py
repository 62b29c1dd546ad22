"""Federated continual learning (HERO) and model-heterogeneous federated learning (HtFLlib) on Flower.

Public names are imported on first use, so that a command loads only the libraries that it needs.
"""

from importlib import import_module
from typing import Any

from hero_flwr import aliases, offline
from hero_flwr.user_code import import_times

__version__ = "0.3.0"

offline.silence()
aliases.install()
import_times.observe()

_PUBLIC = {
    "run": "api:run",
    "stream": "api:stream",
    "sweep": "api:sweep",
    "report": "api:report",
    "tables": "api:tables",
    "status": "api.status:status",
    "check": "api:check",
    "new": "api:new",
    "demo": "api:demo",
    "deploy": "api:deploy",
    "export": "api:export",
    "predict": "api:predict",
    "loader": "api:loader",
    "score": "api:score",
    "data": "api:data",
    "list": "api:catalogue",
    "Result": "api:Result",
    "Sweep": "api:Sweep",
    "HeroError": "errors:HeroError",
    "InputError": "errors:InputError",
    "RunError": "errors:RunError",
    "CheckError": "contract.findings:CheckError",
    "HeroWarning": "errors:HeroWarning",
    "Tracker": "engine.server.tracking:Tracker",
    "Method": "methods:Method",
    "PrivacyBounds": "methods:PrivacyBounds",
    "Settings": "config:Settings",
    "setting": "config:setting",
    "Strategy": "strategies.base:Strategy",
    "Client": "clients.base:Client",
}
__all__ = [name for name in _PUBLIC if name != "list"]  # a star import must not hide the builtin


def __getattr__(name: str) -> Any:
    if name == "flower":
        return import_module("hero_flwr.flower")
    if name not in _PUBLIC:
        raise AttributeError(f"module 'hero_flwr' has no attribute {name!r}")
    module, attribute = _PUBLIC[name].split(":")
    return getattr(import_module(f"hero_flwr.{module}"), attribute)


def __dir__() -> list[str]:
    return sorted([*_PUBLIC, "__version__"])
