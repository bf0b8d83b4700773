"""Turns the rows of a Parquet file into the Python values that a reader of the table would see."""

from typing import Any

import pyarrow
from pyarrow import types


def rows_in(batch: pyarrow.RecordBatch) -> list[dict[str, Any]]:
    """A 32-bit 0.1 stays 0.1, since it is widened by way of its text. Nanoseconds, which Python lacks, are cut off."""
    written = batch.schema
    for floats in (pyarrow.string(), pyarrow.float64()):
        if (schema := pyarrow.schema([_retyped(field, floats) for field in written])) != written:
            batch = batch.cast(schema, safe=False)
    rows: list[dict[str, Any]] = batch.to_pylist()
    return rows


def _retyped(field: pyarrow.Field, floats: pyarrow.DataType) -> pyarrow.Field:
    """The field with `floats` for 32-bit floats and microseconds for nanoseconds, at any depth."""
    kind = field.type
    if types.is_float32(kind):
        kind = floats
    elif types.is_timestamp(kind) and kind.unit == "ns":
        kind = pyarrow.timestamp("us", kind.tz)
    elif types.is_duration(kind) and kind.unit == "ns":
        kind = pyarrow.duration("us")
    elif types.is_time64(kind):
        kind = pyarrow.time64("us")
    elif types.is_struct(kind):
        kind = pyarrow.struct([_retyped(each, floats) for each in kind])
    elif types.is_list(kind) or types.is_large_list(kind):
        entry = _retyped(kind.value_field, floats)
        kind = pyarrow.list_(entry) if types.is_list(kind) else pyarrow.large_list(entry)
    return field.with_type(kind)
