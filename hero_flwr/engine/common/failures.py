"""An exception as the text that a user should read."""

import errno
import re
import traceback

from hero_flwr.config import Config
from hero_flwr.config.reading import flatten
from hero_flwr.errors import HeroError

HUGE = 10**6
"""A setting of this size is named as the likely cause when a number overflows or memory runs out."""
_TOO_LARGE = re.compile(
    "without overflow|Overflow when unpacking|size calculation overflowed|integer multiplication overflow"
    "|can't allocate memory|out of memory|too large to convert|array is too big|Maximum allowed (dimension|size)"
)
"""How torch and NumPy word it. They raise RuntimeError, ValueError and TypeError alike."""
OUT_OF_GPU_MEMORY = "the GPU ran out of memory"
_GPU_MEMORY = re.compile(r"(CUDA|HIP)( error:)? out of memory|CU(BLAS|DNN|SOLVER)_STATUS_\w*ALLOC(ATION)?_FAILED")


def explain(error: BaseException, config: Config | None = None) -> str:
    """A traceback only for what can be nothing but a bug, in a method or in the library."""
    if isinstance(error, HeroError):
        return str(error)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        where = f" ({error.filename})" if error.filename else ""
        return f"the disk is full, or a quota is reached{where}. Free some space"
    if isinstance(error, PermissionError):
        return f"access to {error.filename} is denied. Check its permissions"
    if cause := too_large(error, config) if config else _out_of_gpu_memory(error, None):
        return cause
    return f"{type(error).__name__}: {error}\n{''.join(traceback.format_exception(error))}"


def _out_of_gpu_memory(error: BaseException, config: Config | None) -> str | None:
    """torch's first sentences give the sizes. The rest is advice on its allocator."""
    if not _GPU_MEMORY.search(str(error)):
        return None
    detail = ". ".join(str(error).partition("\n")[0].split(". ")[:3])[:200].rstrip(".")
    smaller = f"train.batch_size (now {config.train.batch_size})" if config else "train.batch_size"
    may_share = config is None or (config.engine.name == "ray" and (config.engine.gpus_per_client or 0) < 1)
    first = "If workers share it, set engine.gpus_per_client=1 and resume. Otherwise lower" if may_share else "Lower"
    return (
        f"{OUT_OF_GPU_MEMORY} ({detail}). {first} {smaller} or set engine.precision=bf16, and start again with --fresh"
    )


def too_large(error: BaseException, config: Config) -> str | None:
    """The cause and the fix, if a huge setting has overflowed a number or memory, or if the GPU is full."""
    keys = flatten(config.model_dump(include={"method", "train", "model"}))
    huge = [f"{key}={value}" for key, value in keys.items() if isinstance(value, int | float) and abs(value) >= HUGE]
    if not huge or not (isinstance(error, MemoryError | OverflowError) or _TOO_LARGE.search(str(error))):
        return _out_of_gpu_memory(error, config)
    detail = str(error).partition("\n")[0][:200]
    return f"a number is too large for its type or for memory ({detail}). Lower {' or '.join(huge)}"
