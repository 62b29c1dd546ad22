"""Rows of features in the cache folder, in a database for each frozen extractor.

Every fault counts as a miss: a row that is absent, locked, damaged or not writable is computed again, to the same bits.
"""

import sqlite3
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from hero_flwr.datasets.cache import cache_folder

MAX_BYTES = 1 << 33
"""Of one extractor's file. Further rows are not stored."""
_PAGE = 1 << 15
_KEYS_A_QUERY = 500


class FeatureStore:
    def __init__(self, extractor: str) -> None:
        self.extractor = extractor

    @property
    def file(self) -> Path:
        return cache_folder() / "features" / f"{self.extractor}.sqlite"

    def read(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        found = {}
        with suppress(OSError, sqlite3.Error), self._opened() as database:
            for start in range(0, len(keys), _KEYS_A_QUERY):
                some = keys[start : start + _KEYS_A_QUERY]
                query = f"SELECT key, row, checksum FROM features WHERE key IN ({','.join('?' * len(some))})"
                for key, row, checksum in database.execute(query, some):
                    if isinstance(row, bytes) and checksum == self._checksum(key, row):
                        found[key] = row
        return found

    def write(self, rows: Mapping[bytes, bytes]) -> None:
        with suppress(OSError, sqlite3.Error):
            self.file.parent.mkdir(0o700, parents=True, exist_ok=True)  # features tell of private samples
            with self._opened() as database, database:
                database.execute(f"PRAGMA page_size = {_PAGE}")
                database.execute(f"PRAGMA max_page_count = {MAX_BYTES // _PAGE}")
                database.execute("CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, row BLOB, checksum INT)")
                records = [(key, row, self._checksum(key, row)) for key, row in rows.items()]
                database.executemany("INSERT OR REPLACE INTO features VALUES (?, ?, ?)", records)

    def _checksum(self, key: bytes, row: bytes) -> int:
        return zlib.crc32(row, zlib.crc32(self.extractor.encode() + key))

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        """No connection is kept, since processes fork and messages run on any thread."""
        try:
            with closing(sqlite3.connect(self.file)) as database:
                yield database
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                self.file.unlink(missing_ok=True)
            raise
