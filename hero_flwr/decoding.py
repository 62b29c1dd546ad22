"""The one place where the bytes of a user's file become text."""

ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
"""What chardet may choose from. Given more code pages, it reads the é of a short file as a letter of another script."""


def decode(raw: bytes, encoding: str | None = None, errors: str = "strict") -> tuple[str, str]:
    """The text, and the name of its encoding, which chardet detects unless it is given.

    `errors` is as for `bytes.decode`. Bytes for which chardet names no encoding are taken as UTF-8.
    """
    import chardet

    encoding = (
        encoding
        or chardet.detect(raw, max_bytes=len(raw) + 1, include_encodings=ENCODINGS, compat_names=False)["encoding"]
        or "utf-8"
    )
    return raw.decode(encoding, errors), encoding
