"""One of a run's views as CSV or Parquet, written a batch at a time."""

import csv
import io
import json
import re
from typing import Any, BinaryIO

import pyarrow.parquet as pq

from pact_grid.store.sql import connected
from pact_grid.store.store import Store

_BATCH = 50_000
# Where a spreadsheet parts fields by semicolon or tab, a formula could begin after one of those too.
_FORMULA = re.compile(r"(?:^|(?<=[;\t\r\n]))(?=[\s\"]*[=+\-@＝＋－＠])")


def write_table(store: Store, run: str, view: str, form: str, file: BinaryIO) -> None:
    with connected(store, [run]) as tables:
        batches = tables.view(view).order("ALL").to_arrow_reader(_BATCH)
        if form == "parquet":
            with pq.ParquetWriter(file, batches.schema, compression="zstd") as parquet:
                for batch in batches:
                    parquet.write_batch(batch)
            return
        # Excel reads UTF-8 as such only after a byte-order mark.
        text = io.TextIOWrapper(file, "utf-8-sig", newline="")
        (writer := csv.writer(text)).writerow(batches.schema.names)
        for batch in batches:
            writer.writerows(zip(*(map(_as_text, column.to_pylist()) for column in batch.columns), strict=True))
        text.detach()


def _as_text(value: Any) -> Any:
    if isinstance(value, list):
        is_map = bool(value) and isinstance(value[0], tuple)
        value = json.dumps(dict(value), ensure_ascii=False) if is_map else " ".join(value)
    return _FORMULA.sub("'", value) if isinstance(value, str) else value
