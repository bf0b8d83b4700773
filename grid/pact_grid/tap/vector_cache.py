"""One embedder's vectors, kept between runs in the user's cache. It holds digests of the texts, and never the texts."""

import sqlite3
from collections.abc import Iterable, Mapping
from contextlib import suppress

from pact.digests import hex_of
from pact_grid.protocol.user_cache import user_cache

_TABLES = """
CREATE TABLE IF NOT EXISTS vectors (served TEXT, key BLOB, vector BLOB, PRIMARY KEY (served, key));
CREATE TABLE IF NOT EXISTS latest (id INTEGER PRIMARY KEY, served TEXT);
"""


class VectorCache:
    """Vectors by the model that their server named. A file that cannot be used only makes for more calls."""

    def __init__(self, server: str) -> None:
        self.served = ""
        """The model that the server named last."""
        try:
            (folder := user_cache() / "vectors").mkdir(0o700, parents=True, exist_ok=True)
            self._open(str(folder / f"{hex_of(server, 32)}.sqlite"))
        except (OSError, sqlite3.Error):
            self._open(":memory:")

    def get(self, keys: Iterable[bytes]) -> dict[bytes, bytes]:
        """Those that are known of the model that is `served` now."""
        query, found = "SELECT key, vector FROM vectors WHERE served = ? AND key = ?", dict[bytes, bytes]()
        with suppress(sqlite3.Error):
            for key in keys:
                found.update(self._database.execute(query, (self.served, key)))
        return found

    def put(self, served: str, vectors: Mapping[bytes, bytes]) -> None:
        self.served = served
        with suppress(sqlite3.Error), self._database as database:
            database.execute("REPLACE INTO latest VALUES (0, ?)", (served,))
            database.executemany("REPLACE INTO vectors VALUES (?, ?, ?)", ((served, *row) for row in vectors.items()))

    def close(self) -> None:
        self._database.close()

    def _open(self, path: str) -> None:
        self._database = sqlite3.connect(path, check_same_thread=False)
        self._database.executescript(_TABLES)
        (self.served,) = self._database.execute("SELECT served FROM latest").fetchone() or ("",)
