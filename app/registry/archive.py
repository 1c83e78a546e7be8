"""Packs a model's folder into one archive, and checks that a model can score before it is kept or served."""

import json
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from hashlib import sha256
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile, ZipInfo

import numpy as np

from app.chart.chart import Chart, Encounter, Measurements, Patient
from app.chart.grid import Grid
from app.chart.stays import all_stays
from app.chart.time import HOUR, YEAR
from app.clinical.course import Course
from app.clinical.definitions import DEFAULT
from app.errors import ModelError
from app.predictors.storage import CARD, METHODS, ONSET, AnyModel, load_any, save_model
from app.terminology.catalog import MEASUREMENTS

Files = Mapping[str, bytes]
NAMES = (*METHODS, ONSET)
REPORT = "report.html"
DOCUMENTS = ("README.md", REPORT)
_PLAIN_NAME = re.compile(r"\w[\w.-]{0,63}", re.ASCII)
_TRIAL_VALUES = {"heart_rate": 110, "respiratory_rate": 24, "temperature": 38.5, "spo2": 94, "sbp": 100, "map": 68}


def load_and_try(name: str, folder: Path) -> AnyModel:
    """Load a model and score a patient with it: files can be readable and still not fit this release's features."""
    try:
        model = load_any(name, folder)
        model.try_on(_trial_course())
    except Exception as error:  # each learner's library has errors of its own
        cause = str(error.__cause__ or error).strip().partition("\n")[0].replace(f"{folder}/", "")
        raise ModelError(f"This {name} model is damaged, or not for this release of sepsis-cds: {cause}") from error
    return model


def read_folder(folder: Path) -> tuple[AnyModel, Files]:
    """Load and try the model in a folder, and return it with its files.

    Only the model's own files are taken, since anything else in the folder may be patient data.
    """
    try:
        name = json.loads((folder / CARD).read_bytes())["name"]
    except (OSError, ValueError, KeyError, TypeError):
        raise ModelError(f"{folder} holds no readable {CARD}. Give a folder that `train --out` wrote.") from None
    model = load_and_try(name, folder)
    if not _PLAIN_NAME.fullmatch(model.card.version):
        raise ModelError(f"The version in {CARD} must be at most 64 letters, digits, dots and hyphens.")
    with TemporaryDirectory() as scratch:
        save_model(model, Path(scratch))
        model_files = [file.name for file in Path(scratch).iterdir()]
    paths = [folder / file_name for file_name in (*model_files, *DOCUMENTS)]
    return model, {path.name: path.read_bytes() for path in paths if path.is_file()}


def same_model(one: Files, other: Files) -> bool:
    """Return True if two models would score alike, whatever their data was called and their reports say."""

    def what_scores(files: Files) -> object:
        card = json.loads(files[CARD]) | dict.fromkeys(("data", "advice", "evaluation"))
        return card, {name: content for name, content in files.items() if name not in (CARD, *DOCUMENTS)}

    return what_scores(one) == what_scores(other)


def pack(files: Files) -> bytes:
    """Return the files as one zip archive."""
    archive = BytesIO()
    with ZipFile(archive, "w") as writer:
        for name in sorted(files):
            writer.writestr(ZipInfo(name), files[name], ZIP_DEFLATED)  # undated, so the same files give the same digest
    return archive.getvalue()


def digest(archive: bytes) -> str:
    """Return an archive's SHA-256."""
    return sha256(archive).hexdigest()


def unpack(archive: bytes, expected_digest: str) -> Files:
    """Return the files of an archive, once its digest is checked."""
    try:
        if digest(archive) != expected_digest:
            raise BadZipFile("its SHA-256 is not the one recorded")
        with ZipFile(BytesIO(archive)) as reader:
            return {name: reader.read(name) for name in reader.namelist() if _PLAIN_NAME.fullmatch(name)}
    except (BadZipFile, zlib.error) as error:
        raise ModelError(f"The stored archive of this version is damaged: {error}.") from None


def write_folder(files: Files, folder: Path) -> None:
    """Write the files into a folder."""
    for name, content in files.items():
        (folder / name).write_bytes(content)


@contextmanager
def as_folder(files: Files) -> Iterator[Path]:
    """Yield a temporary folder that holds the files."""
    with TemporaryDirectory() as scratch:
        write_folder(files, Path(scratch))
        yield Path(scratch)


@cache
def _trial_course() -> Course:
    """Return half a day of a feverish adult, on which to try a model."""
    hours = 12
    time = np.repeat(np.arange(hours + 1) * HOUR, len(_TRIAL_VALUES)).astype(float)
    concept = np.resize([MEASUREMENTS[name].index for name in _TRIAL_VALUES], len(time))
    value = np.resize(np.array(list(_TRIAL_VALUES.values()), dtype=float), len(time))
    stay = Encounter(0, hours * HOUR, "trial", "trial", "icu")
    chart = Chart(Patient("trial", -60 * YEAR, "female"), [stay], Measurements.of(concept, time, time, value))
    return Course(Grid(all_stays(chart)), DEFAULT)
