"""Finds the passages that match a question, by SQLite's BM25. It is a function of the two, so nothing is logged."""

import re
import sqlite3
import weakref

from pact.harness.events import Passage
from pact.harness.passages import passages_of
from pact.ir.resources import Retriever


class PassageIndex:
    """A full-text index of one retriever's passages, in memory."""

    def __init__(self, retriever: Retriever) -> None:
        self._top, self._most_words = retriever.top, retriever.query_words
        self._table = sqlite3.connect(":memory:", check_same_thread=False)
        weakref.finalize(self, self._table.close)
        self._table.execute("CREATE VIRTUAL TABLE passages USING fts5(name, text, tokenize='porter unicode61')")
        self._table.executemany("INSERT INTO passages VALUES (?, ?)", passages_of(retriever))

    def find(self, question: str) -> list[Passage]:
        # In quotes, a word is never read as an operator.
        words = [f'"{word}"' for word in dict.fromkeys(re.findall(r"\w+", question.lower()))][: self._most_words]
        query = "SELECT name, text FROM passages(?) ORDER BY rank, rowid LIMIT ?"
        found = self._table.execute(query, (" OR ".join(words), self._top)) if words else ()
        return [*map(Passage._make, found)]
