"""Holding a method to the contract."""

import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hero_flwr import lookup
from hero_flwr.api.arguments import file_errors, settings
from hero_flwr.api.objects import Objects
from hero_flwr.config.reading import Keys, Source
from hero_flwr.contract.findings import CheckError, Finding
from hero_flwr.errors import InputError, suggest


@file_errors()
def check(
    method: Any,
    config: Source = None,
    *,
    only: Sequence[str] = (),
    skip: Sequence[str] = (),
    progress: bool = False,
    **overrides: Any,
) -> list[Finding]:
    """Check that a method learns, resumes and repeats exactly, and copes with awkward streams.

    Returns each check's finding. If any fails it raises `CheckError`, an AssertionError, so a test needs only the
    call. The method, `config` and the overrides are as for `run`. `only` and `skip` take names of checks.
    """
    objects = Objects(config, overrides | {"method.name": _in_its_file(method)})
    with objects.pinned():
        return _check(settings(objects.config, objects.overrides)[0], only, skip, progress)


def _in_its_file(method: Any) -> Any:
    """A `Method` that a file defines goes by that file, which can be imported anew for each run."""
    halves = [getattr(method, half, None) for half in ("client", "strategy")]
    for module in (sys.modules.get(half.__module__) for half in halves if isinstance(half, type)):
        if module and not module.__name__.startswith(("__main__", "hero_flwr.")) and not module.__package__:
            for name in (name for name, value in vars(module).items() if value is method):
                return f"{module.__file__}:{name}"
    return method


def _check(keys: Keys, only: Sequence[str], skip: Sequence[str], progress: bool) -> list[Finding]:
    from hero_flwr.engine.experiment import resolve_method

    resolve_method(keys)  # before torch is imported, so that typos fail fast

    from hero_flwr.contract.checks import CHECKS, Contract

    only, skip = ([names] if isinstance(names, str) else names for names in (only, skip))
    for name in {*only, *skip} - CHECKS.keys():
        raise InputError(f"There is no check {name}. {suggest(name, CHECKS)}")
    if not (chosen := [name for name in CHECKS if name in (only or CHECKS) and name not in skip]):
        raise InputError("Every check is skipped. Leave at least one.")
    findings = []
    with tempfile.TemporaryDirectory(prefix="hero-check-", ignore_cleanup_errors=True) as scratch:
        for finding in Contract(keys, Path(scratch)).findings(chosen):
            findings.append(finding)
            if progress:
                print(finding, flush=True)
    if failed := [finding for finding in findings if finding.status == "failed"]:
        details = "" if progress else "".join(f"\n{finding}" for finding in failed)
        raise CheckError(
            f"{lookup.portable(keys['method.name'])} fails {len(failed)} of {len(findings)} checks.{details}", findings
        )
    return findings
