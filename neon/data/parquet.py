"""Parquet, by pyarrow."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import pyarrow
import pyarrow.parquet

from neon import UserError
from neon.data.files import MAX_CELLS, MAX_ROWS, read_bytes, refuse_swollen, refuse_swollen_bytes
from neon.data.formats import Record
from neon.data.grid import column_names

BATCH = 64  # rows; one long text can stand for a whole column's


def batches(path: Path) -> Iterator[pyarrow.RecordBatch]:
    table = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(read_bytes(path)))
    column_names(str(path), table.schema_arrow.names)
    groups = [table.metadata.row_group(i) for i in range(table.num_row_groups)]
    chunks = [group.column(i) for group in groups for i in range(group.num_columns)]
    refuse_swollen(path, table.metadata.num_rows, MAX_ROWS, "rows")
    refuse_swollen(path, sum(chunk.num_values for chunk in chunks), MAX_CELLS, "cells")
    refuse_swollen_bytes(path, sum(chunk.total_uncompressed_size for chunk in chunks))
    size = 0
    for batch in table.iter_batches(BATCH, use_threads=False):
        refuse_swollen_bytes(path, size := size + batch.nbytes)
        yield batch


def read(path: Path) -> Iterator[Record]:
    try:
        rows = itertools.chain.from_iterable(batch.to_pylist() for batch in batches(path))
        for number, row in enumerate(rows, 1):
            row.pop("__index_level_0__", None)  # pandas' row numbers
            yield f"row {number}", row
    except (pyarrow.ArrowException, ValueError, OSError) as error:
        if getattr(error, "filename", None):
            raise
        raise UserError(f"{path}: not a whole Parquet file: {error}") from None


def holds(values: Sequence[Any]) -> bool:
    """Whether a column gives these values back as they are."""
    with contextlib.suppress(pyarrow.ArrowException, OverflowError, TypeError):
        array = pyarrow.array(values)
        return "struct<>" not in str(array.type) and array.to_pylist() == list(values)
    return False


def write(file: IO[bytes], columns: dict[str, list[Any]]) -> None:
    content = pyarrow.BufferOutputStream()
    pyarrow.parquet.write_table(pyarrow.table(columns), content)
    file.write(content.getvalue())
