"""Reading a model's .npz."""

import zlib
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray


def read_arrays(file: Path) -> dict[str, NDArray[Any]]:
    """Never a pickle. A damaged file is a ValueError, as it is for a model's other files."""
    try:
        with file.open("rb") as stream:
            return dict(np.load(stream, allow_pickle=False))
    except (BadZipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{file.name} is damaged") from error
