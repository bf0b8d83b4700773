"""One of a run's views as CSV or Parquet, written a batch at a time."""

import csv
import io
import json
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

import pyarrow.parquet as pq

from pact_grid.store.sql import connected
from pact_grid.store.store import Store

_BATCH = 50_000
_BYTES_PER_PART = 24 * 2**20
# Where a spreadsheet parts fields by semicolon or tab, a formula could begin after one of those too.
_FORMULA = re.compile(r"(?:^|(?<=[;\t\r\n]))(?=[\s\"]*[=+\-@＝＋－＠])")


def write_table(store: Store, run: str, view: str, form: str, file: BinaryIO) -> None:
    with connected(store, [run]) as tables:
        schema = tables.view(view).limit(0).to_arrow_table().schema
    if form == "parquet":
        with pq.ParquetWriter(file, schema, compression="zstd") as parquet:
            for batch in _batches(store, run, view):
                parquet.write_batch(batch)
        return
    # Excel reads UTF-8 as such only after a byte-order mark.
    text = io.TextIOWrapper(file, "utf-8-sig", newline="")
    (writer := csv.writer(text)).writerow(schema.names)
    for batch in _batches(store, run, view):
        writer.writerows(zip(*(map(_as_text, column.to_pylist()) for column in batch.columns), strict=True))
    text.detach()


def _batches(store: Store, run: str, view: str) -> Iterator[Any]:
    """The view's rows, sorted. A run with much text is sorted in parts, each of some of its cases."""
    files = (store.derived(run) / f"{table}.parquet" for table in ("cases", "attempts"))
    cases, attempts = map(pq.read_metadata, files)
    size = _bytes_in(cases) * max(attempts.num_rows // max(cases.num_rows, 1), 1) + _bytes_in(attempts)
    step = max(cases.num_rows * _BYTES_PER_PART // max(size, 1), 1)
    is_whole = view in ("runs", "cells") or step >= cases.num_rows
    for part in [None] if is_whole else [range(start, start + step) for start in range(0, cases.num_rows, step)]:
        with connected(store, [run], positions=part) as tables:
            yield from tables.view(view).order("ALL").to_arrow_reader(_BATCH)


def _bytes_in(table: Any) -> int:
    return sum(table.row_group(number).total_byte_size for number in range(table.num_row_groups))


def _as_text(value: Any) -> Any:
    if isinstance(value, list):
        is_map = bool(value) and isinstance(value[0], tuple)
        value = json.dumps(dict(value), ensure_ascii=False) if is_map else " ".join(value)
    return _FORMULA.sub("'", value) if isinstance(value, str) else value
