"""The digest of a run's data, and the version of its model."""

from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from app.predictors.card import Identity

ROWS_AT_A_TIME = 50_000


def data_digest(*columns: NDArray[Any]) -> str:
    """Return the SHA-256 of these arrays. It is saved with the model, so pass no identifiers or dates."""
    digest = sha256()
    for column in columns:
        for start in range(0, len(column), ROWS_AT_A_TIME):
            digest.update(column[start : start + ROWS_AT_A_TIME].tobytes(order="C"))
    return digest.hexdigest()


def version_of(card: Identity, save: Callable[[Path], None]) -> str:
    """Return a version id: a hash of the card's data digest, settings and seed, and the fitted model's files.

    The name given to the data does not affect it.
    """
    settings = np.frombuffer(msgspec.json.encode(msgspec.structs.replace(card, data="")), np.uint8)
    with TemporaryDirectory() as scratch:
        save(Path(scratch))
        files = [np.fromfile(file, np.uint8) for file in sorted(Path(scratch).iterdir())]
    return data_digest(settings, *files)[:8]
