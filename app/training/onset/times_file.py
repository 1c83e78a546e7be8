"""Reads the CSV of patients and their times of infection. Messages name the line, never the patient or the date."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

from app.chart.time import parse_moment
from app.errors import InputError

SEPARATORS = ",;\t|"
# Headings, in lower case and with nothing but their letters.
PATIENT = re.compile(r"(patient|subject)(id)?")
TIME = re.compile(r"((infection|onset)?(date)?time|timeofinfection|infectedat|onset)(utc)?")


def read_times(path: Path) -> dict[str, list[float]]:
    """Read the times of infection by patient id. A patient may have several."""
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise InputError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".') from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None

    times: dict[str, list[float]] = {}
    try:
        for line, patient, time in _records(lines):
            if not patient or not time:
                raise InputError(f"line {line} has no {'time' if patient else 'patient'}. Fill it in or remove it.")
            times.setdefault(patient.removeprefix("Patient/"), []).append(_parse_time(time, line))
    except (InputError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from None
    if not times:
        raise InputError(f"{path} lists no patients under its headings.")
    return times


def _records(lines: list[str]) -> Iterator[tuple[int, str, str]]:
    """Yield the line number, patient and time of each row under the headings."""
    above, separator, columns = _headings(lines)
    reader = csv.reader(lines[above:], delimiter=separator, skipinitialspace=True)
    for cells in reader:
        if "".join(cells).strip() and _columns(cells) != columns:  # files joined end to end repeat their headings
            patient, time = (cells[column].strip() if column < len(cells) else "" for column in columns)
            yield above + reader.line_num, patient, time


def _headings(lines: list[str]) -> tuple[int, str, list[int]]:
    """Return the line number of the headings, their separator, and the columns of the patient and the time."""
    for number, line in enumerate(lines, 1):
        for separator in SEPARATORS:
            if columns := _columns(next(csv.reader([line], delimiter=separator))):
                return number, separator, columns
    raise InputError("no line holds the headings patient_id and time, each once. Put them above their columns.")


def _columns(cells: list[str]) -> list[int] | None:
    names = [re.sub("[^a-z]", "", cell.lower()) for cell in cells]
    patient, time = (
        [index for index, name in enumerate(names) if heading.fullmatch(name)] for heading in (PATIENT, TIME)
    )
    return patient + time if len(patient) == len(time) == 1 else None


def _parse_time(text: str, line: int) -> float:
    # With the year first there is no doubt which is the month, whatever stands between them.
    text = re.sub(r"^(\d{4})[/.](\d\d)[/.](\d\d)", r"\1-\2-\3", text)
    try:
        return parse_moment(re.sub(r"\s*(UTC|GMT)$", "Z", text, flags=re.IGNORECASE))
    except InputError as error:
        if not re.match(r"\d{4}-\d\d-\d\d", text):
            cause = "does not begin year-month-day, and other orders can be misread"
        elif re.fullmatch(r".{10}(.[\d:.]+)?", text):
            cause = "has no zone" if ":" in text else "has no hour"
        else:
            cause = "cannot be read"
        raise InputError(f"the time on line {line} {cause}. {error}") from None
