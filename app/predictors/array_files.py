"""Reads the arrays in a model's `.npz` file."""

import zlib
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray


def read_arrays(file: Path) -> dict[str, NDArray[Any]]:
    """Read the arrays of an `.npz` file, refusing pickles. A damaged file raises ValueError."""
    try:
        with file.open("rb") as stream:
            return dict(np.load(stream, allow_pickle=False))
    except (BadZipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{file.name} is damaged") from error
