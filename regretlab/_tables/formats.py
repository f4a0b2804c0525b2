"""Reads the rows of a text file, a workbook or a Parquet file, which may be compressed."""

import bz2
import csv
import gzip
import lzma
import re
import zlib
from io import BytesIO, TextIOWrapper
from pathlib import Path
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

import chardet
import pandas as pd
from pyarrow import parquet

from regretlab._tables.columns import Row, check_size, is_blank
from regretlab._tables.table import DELIMITERS, ReadOptions, flag
from regretlab._tables.workbooks import ODS_CONTENT, XLSX_INDEX, sheet_rows
from regretlab._util.errors import InputError
from regretlab._util.sizes import size_text
from regretlab._util.text import listing

MAX_BYTES = 250_000_000
MAX_UNPACKED_BYTES = 500_000_000

_DECOMPRESSORS = {b"\x1f\x8b\x08": gzip, b"BZh": bz2, b"\xfd7z": lzma}
_ZIP, _XLS, _PARQUET = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1\x15"
_DAMAGE_ERRORS = (BadZipFile, zlib.error, lzma.LZMAError, ElementTree.ParseError)
_ENCODINGS = {
    "ascii": "UTF-8",
    "utf-8": "UTF-8",
    "utf-8-sig": "UTF-8",
    "utf-16": "UTF-16",
    "cp1252": "Windows-1252",
}
_DELIMITER_NAMES = {symbol: name for name, symbol in DELIMITERS.items()}
_SEP_LINE = re.compile(r'"?sep=([,;\t|])"?[,;\t ]*(?=\n)', re.IGNORECASE)
_SAMPLE_CHARACTERS = 8_000


def file_contents(
    path: Path, options: ReadOptions, notes: list[str]
) -> tuple[list[Row] | pd.DataFrame, str | None]:
    """Return a file's non-empty rows, or a DataFrame for Parquet, and any delimiter's name."""
    try:
        _check_bytes("The file is", path.stat().st_size, MAX_BYTES)
        if not path.is_file():
            raise InputError(f"Cannot read {path}: it is a folder or a stream, not a file.")
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    try:
        if (data := _decompress(data)).startswith(_PARQUET):
            return _parquet_frame(data), None
        if data.startswith((_ZIP, _XLS)):
            return sheet_rows(data, options.sheet, notes), None
        return _text_rows(data, options, notes)
    except InputError:
        raise
    except (*_DAMAGE_ERRORS, OSError, EOFError, KeyError, ValueError, RuntimeError) as error:
        raise InputError(f"The file is damaged, locked or not a table ({error}).") from None


def _decompress(data: bytes) -> bytes:
    """Return the contents of a compressed file. Any other file's bytes pass unchanged."""
    stream = _DECOMPRESSORS[data[:3]].open(BytesIO(data)) if data[:3] in _DECOMPRESSORS else None
    if data.startswith(_ZIP):
        archive = ZipFile(BytesIO(data))
        names = [n for n in archive.namelist() if not re.search(r"/$|(^|/)\.[^/]+$", n)]
        if len(names) == 1:
            stream = archive.open(names[0])
        elif {XLSX_INDEX, ODS_CONTENT} & set(names):
            unpacked = sum(part.file_size for part in archive.infolist())
            _check_bytes("The workbook unpacks to", unpacked, MAX_UNPACKED_BYTES)
        else:
            raise InputError(f"The file is an archive of {listing(names)}. Give one table.")
    if stream and len(data := stream.read(MAX_BYTES + 1)) > MAX_BYTES:
        raise InputError(f"The file unpacks to more than the limit, {size_text(MAX_BYTES)}.")
    return data


def _parquet_frame(data: bytes) -> pd.DataFrame:
    metadata = parquet.read_metadata(BytesIO(data))
    check_size(metadata.num_rows, metadata.num_columns)
    unpacked = sum(metadata.row_group(at).total_byte_size for at in range(metadata.num_row_groups))
    _check_bytes("The file unpacks to", unpacked, MAX_UNPACKED_BYTES)
    # Keep repeated text dictionary-encoded, as expanding it could exhaust memory.
    return (
        parquet.ParquetFile(BytesIO(data), read_dictionary=metadata.schema.names).read().to_pandas()
    )


def _check_bytes(subject: str, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(f"{subject} {size_text(size)}. The limit is {size_text(limit)}.")


def _text_rows(data: bytes, options: ReadOptions, notes: list[str]) -> tuple[list[Row], str]:
    detected = chardet.detect(
        data,
        max_bytes=MAX_BYTES,
        include_encodings=_ENCODINGS,
        no_match_encoding=None,
        compat_names=False,
    )
    encoding, kind = detected["encoding"], detected["mime_type"]
    text = TextIOWrapper(BytesIO(data), encoding or "latin-1").read()  # every line ends with "\n"
    if "\0" in text and (encoding or kind == "application/octet-stream"):
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"Line {line} has null bytes (NUL), so it is damaged or not UTF-8 text.")
    if encoding is None:
        raise InputError(f"The file is not UTF-8 text, a workbook or Parquet. Its type is {kind}.")
    declared = _SEP_LINE.match(text)
    text = text[declared.end() :] if declared else text
    if not text.strip():
        raise InputError("The file is empty.")
    name = options.delimiter or (
        _DELIMITER_NAMES[declared[1]] if declared else _detect_delimiter(text)
    )
    lines = text.count("\n") + (not text.endswith("\n"))
    check_size(lines, text.count(DELIMITERS[name]) // lines + 1)
    notes.append(f"Read as {_ENCODINGS[encoding]} text, separated by {name}s.")
    rows = enumerate(_split_rows(text, DELIMITERS[name]), 1)
    return [(number, row) for number, row in rows if not all(map(is_blank, row))], name


def _detect_delimiter(text: str) -> str:
    lines = text.lstrip("\n")[:_SAMPLE_CHARACTERS].split("\n")
    sample = "\n".join(lines[:-1] if len(lines) > 2 else lines)
    present = [symbol for symbol in ",;\t|" if symbol in sample]
    if len(present) < 2:
        return _DELIMITER_NAMES[present[0]] if present else "comma"
    import clevercsv  # slow to load, and most files have only one candidate

    dialect = clevercsv.Detector().detect(sample, delimiters=present)
    if dialect is None or dialect.delimiter not in present:
        choices = flag("delimiter", *(_DELIMITER_NAMES[symbol] for symbol in present))
        raise InputError(f"It is unclear what separates the columns. Give {choices}.")
    return _DELIMITER_NAMES[dialect.delimiter]


def _split_rows(text: str, delimiter: str) -> list[list[str]]:
    lines = (line + "\n" for line in text.split("\n"))
    rows: list[list[str]] = []
    try:
        # Strict, because a quotation mark left open would swallow the rows below it.
        for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True):
            rows.append(row)
    except csv.Error as error:
        raise InputError(
            f"Row {len(rows) + 1} cannot be split into cells ({error}). Check its quotation marks."
        ) from None
    return rows
