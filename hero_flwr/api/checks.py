"""Holding a method to the contract."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hero_flwr import lookup
from hero_flwr.api.arguments import dotted, file_errors
from hero_flwr.config.reading import Source, gather
from hero_flwr.contract.findings import CheckError, Finding
from hero_flwr.errors import InputError, suggest


@file_errors()
def check(
    method: str,
    config: Source = None,
    *,
    only: Sequence[str] = (),
    skip: Sequence[str] = (),
    progress: bool = False,
    **overrides: Any,
) -> list[Finding]:
    """Check that a method learns, resumes and repeats exactly, and copes with awkward streams.

    Returns each check's finding. If any fails it raises `CheckError`, an AssertionError, so a test needs only the
    call. `config` and the overrides are as for `run`. `only` and `skip` take the checks' names, such as `ray`.
    """
    from hero_flwr.engine.experiment import resolve_method

    keys = gather(config, dotted(overrides) | {"method.name": method})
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
        raise CheckError(f"{lookup.portable(method)} fails {len(failed)} of {len(findings)} checks.{details}", findings)
    return findings
