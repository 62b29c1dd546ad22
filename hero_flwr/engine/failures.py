"""An exception as the text that a user should read."""

import errno
import traceback

from hero_flwr.errors import HeroError


def explain(error: BaseException) -> str:
    """A traceback only for what can be nothing but a bug, in a method or in the library."""
    if isinstance(error, HeroError):
        return str(error)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        where = f" ({error.filename})" if error.filename else ""
        return f"the disk is full, or a quota is reached{where}. Free some space"
    if isinstance(error, PermissionError):
        return f"access to {error.filename} is denied. Check its permissions"
    return f"{type(error).__name__}: {error}\n{''.join(traceback.format_exception(error))}"
