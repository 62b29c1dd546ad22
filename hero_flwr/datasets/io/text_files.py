"""Text files in whatever encoding they were saved, as text, as CSV rows or as a matrix of numbers."""

import csv
import io
import re
import unicodedata
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hero_flwr.datasets.io.archives import MAX_READ_BYTES, read_bytes
from hero_flwr.decoding import decode
from hero_flwr.errors import InputError

_NOT_WESTERN = re.compile(rb"[\xc0-\xff]{4}|[\x81-\x9f][\x80-\xff]{3}|\xc3[\x80-\xbf]")
"""Western text has lone accents. Runs of them mean another script, and valid pairs mean damaged UTF-8."""


def read_text(
    path: Path,
    notes: list[str],
    encoding: str | None = None,
    limit: int = MAX_READ_BYTES,
    fix: str = "Save it as UTF-8.",
) -> str:
    """The text with plain line ends and composed accents. `fix` ends the message if it cannot be decoded."""
    raw = read_bytes(path, limit)
    if raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{path} is a workbook or an archive, not text. Save the sheet as CSV UTF-8.")
    try:
        text, chosen = decode(raw, encoding)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        expected = encoding or error.encoding.replace("charmap", "utf-8 or cp1252")
        raise InputError(f"{path}, line {line}, is not {expected} text. {fix}") from None
    except (LookupError, ValueError):
        raise InputError(f"{encoding} is not a text encoding. Name one such as utf-8 or cp1252.") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path}, line {line}, holds a zero byte, so it is not {chosen} text. {fix}")
    if not encoding and chosen == "cp1252" and not raw.isascii():
        if found := _NOT_WESTERN.search(raw):  # nearly any bytes decode as cp1252, so a misreading raises no error
            line = raw.count(b"\n", 0, found.start()) + 1
            raise InputError(f"{path} is not utf-8 text, and line {line} is not cp1252 text either. {fix}")
        notes.append(f"{path.name} is not UTF-8 and was read as Western European text (cp1252).")
    text = text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
    return unicodedata.normalize("NFC", text)


def csv_rows(
    text: str, delimiter: str, path: Path, quotes: bool = True, fix: str = ""
) -> Iterator[tuple[int, list[str]]]:
    """Each row's number, counted from 1 with blank rows included, and its trimmed cells.

    Without `quotes`, a quotation mark is an ordinary character. `fix` ends the message about one that is not closed.
    """
    if delimiter != " " and quotes:
        text = re.sub(rf'" +(?={re.escape(delimiter)}|\n|\Z)', '"', text)
    number = 0
    try:
        mark = '"' if quotes else None
        rows = csv.reader(io.StringIO(text), delimiter=delimiter, quotechar=mark, skipinitialspace=True, strict=True)
        for number, row in enumerate(rows, 1):
            yield number, list(map(str.strip, row))
    except csv.Error as error:
        raise InputError(
            f'{path}, row {number + 1}: a cell that starts with " does not end with one ({error}). '
            f"Close or remove the quotation mark.{fix}"
        ) from None


def read_matrix(path: Path, columns: int) -> np.ndarray:
    """Rows of `columns` numbers, separated by spaces."""
    lines = read_text(path, []).split("\n")
    try:
        with warnings.catch_warnings(action="ignore"):  # NumPy warns of an empty file
            matrix = np.loadtxt(lines, np.float32, ndmin=2, comments=None)
        if len(matrix) and matrix.shape[1] == columns:
            return matrix
    except ValueError:
        pass
    bad = (at for at, line in enumerate(lines, 1) if line.strip() and not _holds_numbers(line, columns))
    raise InputError(
        f"{path}, line {next(bad, 1)}, is not a row of {columns} numbers. Copy or download the file again."
    )


def _holds_numbers(line: str, count: int) -> bool:
    try:
        return len(list(map(float, line.split()))) == count
    except ValueError:
        return False


def matched_lines(path: Path, pattern: str, form: str, notes: list[str]) -> list[tuple[str, ...]]:
    """The groups of `pattern` in each line that is not blank. `form` describes such a line to the user."""
    rows, matcher = [], re.compile(pattern, re.IGNORECASE)
    for number, line in enumerate(map(str.strip, read_text(path, notes).split("\n")), 1):
        if match := matcher.fullmatch(line):
            rows.append(match.groups(""))
        elif line:
            raise InputError(f"{path}, line {number}, is {line[:60]!r} and not {form}. Use the original file.")
    if not rows:
        raise InputError(f"{path} is empty. Copy or download it again.")
    return rows
