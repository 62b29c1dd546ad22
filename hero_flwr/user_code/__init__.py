"""A user's own code: which files a name leads to, what they say, and importing exactly that text."""

from hero_flwr.user_code.importing import (
    MAIN,
    OBJECT,
    code_of,
    code_of_object,
    forget,
    held_class,
    imported,
    module_named,
    name_of,
    pinned,
    recalled,
)
from hero_flwr.user_code.sources import Code, syntax_digest

__all__ = [
    "MAIN",
    "OBJECT",
    "Code",
    "code_of",
    "code_of_object",
    "forget",
    "held_class",
    "imported",
    "module_named",
    "name_of",
    "pinned",
    "recalled",
    "syntax_digest",
]
