"""What checking a method has found."""

import textwrap
from dataclasses import dataclass
from typing import Literal

from hero_flwr.errors import HeroError


@dataclass(frozen=True)
class Finding:
    check: str
    status: Literal["passed", "failed", "skipped"]
    detail: str
    """What was seen. For a failure, also what to change."""

    def __str__(self) -> str:
        first, _, rest = self.detail.partition("\n")
        status = self.status.upper() if self.status == "failed" else self.status
        return f"{status:8}{self.check:13}{first}\n{textwrap.indent(rest, ' ' * 21)}".rstrip()


class CheckError(HeroError, AssertionError):
    """A method breaks the contract. `findings` has every check's outcome."""

    def __init__(self, message: str, findings: list[Finding] | None = None) -> None:
        super().__init__(message)
        self.findings = findings or []
