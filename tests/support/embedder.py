"""A scripted embedder, whose vectors count a text's words."""

import re
from zlib import crc32

WIDTH = 256


class WordEmbedder:
    """Serves `/v1/embeddings` on a scripted model's server. Texts are near as far as they share words."""

    def __init__(self, server):
        self.texts = []
        self.entry = {"endpoint": server.url, "cost": {"input": 0, "output": 0}}
        """For the catalogue."""
        server.pages["/v1/embeddings"] = self

    def __call__(self, request):
        self.texts += request["input"]
        rows = [[0] * WIDTH for _ in request["input"]]
        for row, text in zip(rows, request["input"], strict=True):
            for word in re.findall(r"\w+", text.casefold()):
                row[crc32(word.encode()) % WIDTH] += 1
        return {"data": [{"embedding": row} for row in rows], "model": "words", "usage": {"prompt_tokens": len(rows)}}
