"""Finds the paragraphs that match a question, by SQLite's BM25. It is a function of the two, so nothing is logged."""

import re
import sqlite3
import weakref

from pact.ir.resources import Retriever, passages_in


class PassageIndex:
    """A full-text index of one retriever's paragraphs, in memory."""

    def __init__(self, retriever: Retriever) -> None:
        self._top, self._most_words = retriever.top, retriever.query_words
        self._table = sqlite3.connect(":memory:", check_same_thread=False)
        weakref.finalize(self, self._table.close)
        self._table.execute("CREATE VIRTUAL TABLE passages USING fts5(name, text, tokenize='porter unicode61')")
        self._table.executemany("INSERT INTO passages VALUES (?, ?)", passages_in(retriever.documents))

    def find(self, question: str) -> list[str]:
        # In quotes, a word is never read as an operator.
        words = [f'"{word}"' for word in dict.fromkeys(re.findall(r"\w+", question.lower()))][: self._most_words]
        query = "SELECT name, text FROM passages(?) ORDER BY rank, rowid LIMIT ?"
        found = self._table.execute(query, (" OR ".join(words), self._top)) if words else ()
        return [f"[{name}] {text}" if name else text for name, text in found]
