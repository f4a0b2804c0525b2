"""Names the files that commands write, protects other people's, and writes CSV safely."""

from pathlib import Path

import pandas as pd
import pyarrow
import pyarrow.csv

from regretlab._store.files import write_atomically
from regretlab._util.errors import InputError

PAGE, TABLE, FIGURES = "report.html", "summary.csv", "figures"
KEPT = "report"  # the attribute of results.nc that holds a command's own sections
_PAGE_MARK = b'<meta name="generator" content="regretlab'
_TABLE_MARKS = tuple(f"{first},".encode("utf-8-sig") for first in ("forecaster", "regime"))


def check_outputs(folder: Path) -> None:
    """Refuse a folder in which a report would overwrite other files. Call it before long work."""
    is_ours = {
        PAGE: _PAGE_MARK in _start(folder / PAGE),
        TABLE: is_own_table(folder / TABLE),
        FIGURES: (folder / FIGURES).is_dir(),
    }
    for name in is_ours:
        check_owner(folder / name, is_ours[name], "a regretlab report")


def check_owner(path: Path, is_ours: bool, maker: str) -> None:
    if path.exists() and not is_ours:
        raise InputError(
            f"{path} is not from {maker}, and would be overwritten: move it, or give another folder"
        )


def is_own_table(path: Path) -> bool:
    """Return whether a file starts as the CSV tables that regretlab writes do."""
    return starts_with(path, _TABLE_MARKS)


def starts_with(path: Path, marks: tuple[bytes, ...]) -> bool:
    return _start(path).startswith(marks)


def _start(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as stream:
        return stream.read(1024)


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Write `frame`, with its index if that has a name. Numbers keep every digit.

    Text that would start a formula gets a leading apostrophe. The byte-order mark tells Excel
    that the file is UTF-8.
    """
    if any(name is not None for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    # Arrow writes floats ten times as fast as pandas, but it would quote every name in the header.
    header = pd.DataFrame(columns=[*map(_as_text, frame.columns)])
    names = header.to_csv(index=False, lineterminator="\r\n").removesuffix("\r\n")
    rows = pyarrow.table({str(at): _cells(cells) for at, (_, cells) in enumerate(frame.items())})
    with write_atomically(path) as temporary, temporary.open("wb") as stream:
        stream.write(f"{names}\n".encode("utf-8-sig"))
        pyarrow.csv.write_csv(rows, stream, pyarrow.csv.WriteOptions(include_header=False))


def _cells(column: pd.Series) -> pyarrow.Array:
    """Return a column as numbers, or else as the text that pandas shows. Gaps become nulls."""
    if column.dtype.kind in "iuf":
        return pyarrow.array(column)
    if column.dtype.kind in "mM":
        text = column.astype(str).tolist()
    else:
        text = [str(_as_text(cell)) for cell in column.tolist()]
    return pyarrow.array(text, pyarrow.string(), mask=column.isna().to_numpy())


def _as_text(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if isinstance(cell, str) and (
        cell.startswith(("\t", "\r", "\n")) or cell.lstrip().startswith(tuple("=+-@＝＋－＠"))
    ):
        return "'" + cell
    return cell
