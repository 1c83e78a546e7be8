"""Reads one table's Parquet or CSV file in batches, with every column turned into numbers."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import tzinfo
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv
from pyarrow import parquet

from app.chart.arrays import Floats, Ints
from app.chart.time import DAY, YEAR
from app.errors import InputError
from app.sources.clif.schema import UNREADABLE, Day, HashedId, TableSpec, Time
from app.sources.compression import opened

Columns = dict[str, Floats]

ROWS_IN_A_BATCH = 2**18
_LINES_ABOVE_THE_HEADER = 20
_HEADER_WITHIN_BYTES = 2**16
_BITS_A_FLOAT_LACKS = 12  # to hold a 64-bit hash exactly
_YEAR_1901, _YEAR_9000 = -69 * YEAR, 7030 * YEAR
_EMPTY = ("", "na", "n/a", "nan", "nat", "null", "none", "<na>", "\\n")
_FROM_FULL_WIDTH = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}
_HOUR = r"\d[T ]\d\d?:?\d\d"
_ZONE = _HOUR + r"[\d:.]* ?(?:Z|[+-]\d\d(?::?\d\d)?)$"


class Texts:
    """Gives each distinct text a number, so that a text column is as compact as any other. Empty is 0."""

    def __init__(self) -> None:
        self.by_number = [""]
        self._numbers = {"": 0}

    def number(self, text: str) -> int:
        """Return the text's number, which is new if the text is."""
        if text not in self._numbers:
            self._numbers[text] = len(self.by_number)
            self.by_number.append(text)
        return self._numbers[text]

    def grouped(self, columns: list[Floats]) -> Iterator[tuple[list[str], Ints]]:
        """Yield each distinct combination of texts in these columns, with the rows that have it."""
        group = np.zeros(len(columns[0]), np.int64)
        for column in filter(np.any, columns):
            group = pd.factorize(group * len(self.by_number) + column.astype(np.int64))[0]
        order = group.argsort(kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(group[order])) + 1) if len(order) else ():
            yield [self.by_number[int(column[rows[0]])] for column in columns], rows


class TableFile:
    """Reads a table, and notes what was wrong with it. A time with no zone is in `zone`, or else unreadable."""

    def __init__(self, path: Path, table: TableSpec, texts: Texts, zone: tzinfo | None) -> None:
        self._path, self._table, self._texts, self._zone = path, table, texts, zone
        self._kinds: dict[str, Any] = {table.key: str, **table.row.__annotations__}
        self._decimal_comma = False
        self.absent_columns: list[str] = []
        self.unreadable_cells = Counter[str]()
        self.columns_without_zone: set[str] = set()
        self.has_zoned_times = False

    def batches(self) -> Iterator[Columns]:
        """Yield each column that we read, whether the file has it or not."""
        is_parquet = self._path.suffix.lower() == ".parquet"
        try:
            for batch in self._parquet_batches() if is_parquet else self._csv_batches():
                frame = batch.to_pandas(date_as_object=False, ignore_metadata=True).rename(columns=_column_name)
                yield {name: self._column(frame, name, kind) for name, kind in self._kinds.items()}
        except (pa.ArrowException, OSError) as error:
            if "UTF8" in str(error):
                raise self._not_utf8() from None
            cause = "it is damaged or cut short" if is_parquet else "a row has more or fewer values than the header"
            raise InputError(f"{self._path} cannot be read: {getattr(error, 'strerror', None) or cause}.") from None

    def _parquet_batches(self) -> Iterator[Any]:
        """Yield the batches of a Parquet file, or of a folder of parts as Spark and DuckDB write it."""
        for part in sorted(self._path.rglob("[!._]*.parquet")) if self._path.is_dir() else [self._path]:
            with parquet.ParquetFile(part) as file:
                wanted = self._wanted(file.schema_arrow.names)
                yield from file.iter_batches(ROWS_IN_A_BATCH, columns=wanted, use_threads=False)

    def _csv_batches(self) -> Iterator[Any]:
        with opened(self._path) as stream:
            separator, header, header_bytes = self._header(stream.read(_HEADER_WITHIN_BYTES))
        with opened(self._path) as stream:
            stream.read(header_bytes)
            self._decimal_comma = separator == ";"
            wanted = self._wanted(header)
            if not stream.peek(1):
                return
            yield from arrow_csv.open_csv(
                stream,
                arrow_csv.ReadOptions(column_names=header, block_size=2**23, use_threads=False),
                arrow_csv.ParseOptions(
                    delimiter=separator,
                    newlines_in_values=True,
                    invalid_row_handler=lambda row: "error" if row.text.strip(f'{separator}" \t') else "skip",
                ),
                arrow_csv.ConvertOptions(include_columns=wanted, column_types=dict.fromkeys(wanted, pa.string())),
            )

    def _header(self, head: bytes) -> tuple[str, list[str], int]:
        """Find the separator and the column names, beneath any title, and where the rows begin."""
        end = 0
        for line in head.splitlines(keepends=True)[:_LINES_ABOVE_THE_HEADER]:
            end += len(line)
            try:
                text = line.decode("utf-8-sig")
            except UnicodeDecodeError:
                raise self._not_utf8() from None
            if separator := re.search(r"[,;\t|]", text):
                with suppress(csv.Error):
                    header = next(csv.reader([text], delimiter=separator[0], skipinitialspace=True))
                    if self._table.key in map(_column_name, header):
                        return separator[0], header, end
        raise InputError(f"{self._path} has no header with the column {self._table.key}.")

    def _not_utf8(self) -> InputError:
        return InputError(f"{self._path} is not UTF-8 text. Save it as UTF-8.")

    def _wanted(self, header: list[str]) -> list[str]:
        """Return the headings of the columns that we read, or raise if one is missing or repeated."""
        present = Counter(map(_column_name, header))
        for alternatives in (self._table.key, *self._table.required.split()):
            if not present.keys() & alternatives.split("|"):
                raise InputError(f"{self._path} has no column {alternatives.replace('|', ' or ')}.")
        if repeated := [name for name in self._kinds if present[name] > 1]:
            raise InputError(f"{self._path} has two columns named {repeated[0]}.")
        self.absent_columns = [name for name in self._kinds if name not in present]
        return [name for name in header if _column_name(name) in self._kinds]

    def _column(self, frame: pd.DataFrame, name: str, kind: Any) -> Floats:
        """Return a column as numbers, according to its `kind`, which is its type in the table's row class."""
        if name not in frame:
            return np.full(len(frame), 0.0 if kind in (str, HashedId) else np.nan)
        cells = frame[name]
        if kind is float and pd.api.types.is_numeric_dtype(cells):
            return cells.to_numpy(float, na_value=np.nan)
        if kind in (Time, Day) and cells.dtype.kind == "M":
            converted = self._seconds(cells, name, kind)
        else:  # cells repeat, so each distinct one is converted once
            position, distinct = cells.factorize()
            texts = _as_texts(distinct)
            if name == "lab_value" and self._decimal_comma:
                texts = texts.str.replace(r"^([<>= ]*\d+),(\d\d?)$", r"\1.\2", regex=True)
            if kind is str:
                return np.array([*map(self._texts.number, texts.tolist()), 0], dtype=float)[position]
            if kind is HashedId:
                hashes = np.where(texts == "", 0, pd.util.hash_array(texts.to_numpy(object)) >> _BITS_A_FLOAT_LACKS)
                return np.append(hashes.astype(float), 0)[position]
            texts = _with_plain_digits(texts)
            values = self._numbers(texts) if kind is float else self._times(texts, name, kind)
            values = np.where(np.isnan(values) & (texts != "").to_numpy(), UNREADABLE, values)
            converted = np.append(values, np.nan)[position]
        if kind is Time:  # how databases write a time that was never set
            placeholder = (converted < _YEAR_1901) | (np.abs(converted) < DAY) | (converted > _YEAR_9000)
            converted[placeholder & (converted != UNREADABLE)] = np.nan
        self.unreadable_cells[name] += int((converted == UNREADABLE).sum())
        return converted

    def _numbers(self, texts: pd.Series) -> Floats:
        """Parse numbers, with NaN for one that cannot be read or is ambiguous."""
        if self._decimal_comma and texts.str.contains(",").any():
            if texts.str.contains(".", regex=False).any():  # then one of the two separates thousands
                texts = texts.mask(texts.str.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}"), "")
            texts = texts.str.replace(",", ".")
        return pd.to_numeric(texts, errors="coerce").to_numpy(float, na_value=np.nan)

    def _times(self, texts: pd.Series, name: str, kind: Any) -> Floats:
        """Parse times that put the year first. Others are ambiguous: 03/04/2015 may be March or April."""
        texts = texts.str.upper().str.replace(r" ?(UTC|GMT)$", "Z", regex=True)
        usable = texts.str.match(r"\d{4}") & (texts.str.contains(_HOUR) | (kind is Day))
        zoned = texts.str.contains(_ZONE)
        seconds = np.full(len(texts), np.nan)
        for has_zone in (True, False):
            chosen = (usable & (zoned == has_zone)).to_numpy()
            moments = pd.to_datetime(texts[chosen], format="ISO8601", utc=True, errors="coerce")
            seconds[chosen] = self._seconds(moments if has_zone else moments.dt.tz_localize(None), name, kind)
        return seconds

    def _seconds(self, moments: pd.Series, name: str, kind: Any) -> Floats:
        """Convert times to seconds since 1970, and note whether the column has a zone."""
        stated = moments.notna().to_numpy()
        if moments.dt.tz is not None:
            self.has_zoned_times |= bool(stated.any())
        elif kind is Time and stated.any():
            self.columns_without_zone.add(name)
            if self._zone is None:
                return np.where(stated, UNREADABLE, np.nan)
        if moments.dt.tz is None and self._zone:
            in_summer_time = np.ones(len(moments), bool)  # the first of an hour that the clock repeats
            moments = moments.dt.tz_localize(self._zone, ambiguous=in_summer_time, nonexistent="shift_forward")
        seconds = moments.to_numpy("datetime64[s]").astype(np.int64).astype(float)
        return np.where(stated, seconds, np.nan)


def _column_name(heading: str) -> str:
    return re.sub(r"\W+", "_", unicodedata.normalize("NFKC", heading).strip().lower())


def _with_plain_digits(texts: pd.Series) -> pd.Series:
    """Turn full-width characters into ASCII. Superscripts stay, or 10³ would read as 103."""
    return texts.str.translate(_FROM_FULL_WIDTH) if texts.str.contains("[\uff01-\uff5e]").any() else texts


def _as_texts(cells: pd.Index) -> pd.Series:
    """Spell cells as text. A column of ids with one missing is often saved as floats, and 12.0 is the id 12."""
    texts = pd.Series(cells).astype("string[pyarrow]").str.strip()
    if cells.dtype.kind == "f":
        texts = texts.str.removesuffix(".0")
    return texts.mask(texts.str.lower().isin(_EMPTY), "")
