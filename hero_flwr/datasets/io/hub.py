"""A pretrained model's files, from a folder or from the Hugging Face hub."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from hero_flwr.errors import InputError
from hero_flwr.offline import is_offline


def model_folder(name: str, revision: str | None, patterns: Sequence[str]) -> Path:
    """The folder `name`, or else the hub's cache of the repository `name` with the files that match `patterns`."""
    if Path(name).is_dir():
        return Path(name)
    if Path(name).is_absolute():
        raise InputError("There is no such folder. Name the one that `save_pretrained` wrote.")
    from huggingface_hub import snapshot_download

    offline = is_offline()
    try:
        return Path(snapshot_download(name, revision=revision, allow_patterns=list(patterns), local_files_only=offline))
    except Exception as error:  # the hub's client passes on the errors of its HTTP library
        cause = "it is not cached, and HERO_OFFLINE is set" if offline else str(error).strip().partition("\n")[0]
        raise InputError(
            f"It is not a folder, and cannot be had from huggingface.co ({cause.rstrip('.')}). Check the name, "
            "the revision and the connection, or download the model elsewhere and name its folder."
        ) from None


def require_installed(package: str) -> None:
    if not find_spec(package):
        raise InputError(f"It needs {package}: pip install 'hero_flwr[pretrained]'.")


@contextmanager
def explained(what: str, fix: str = "Copy or download it again.") -> Iterator[None]:
    """Say what could not be used. transformers and timm pass on the errors of several libraries."""
    try:
        yield
    except InputError as error:
        raise InputError(str(error) if str(error).startswith("Cannot") else f"Cannot use {what}. {error}") from None
    except Exception as error:
        cause = " ".join(str(error).split())[:200].rstrip(".")
        raise InputError(f"Cannot use {what} ({type(error).__name__}: {cause}). {fix}") from None


@contextmanager
def quiet_transformers() -> Iterator[None]:
    from transformers.utils import logging

    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()
