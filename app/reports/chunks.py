"""Runs a report's work on a source in chunks of patients, so that its charts are never all in memory."""

from collections.abc import Callable, Generator, Iterator
from typing import Protocol, TypeVar

from app.chart.chart import Chart
from app.sources.source import ChartSource

T = TypeVar("T")

CHUNK_SIZE = 100  # patients


class ChunkMapper(Protocol):
    """Applies a function to each chunk of a source's charts, in this process or in several."""

    def __call__(self, work: Callable[[Iterator[Chart]], T], /) -> Generator[T, None, None]:
        """Yield the result for each chunk, in order."""


def serial_mapper(source: ChartSource) -> ChunkMapper:
    """Return a mapper that works through the chunks one after another, in this process."""

    def map_chunks(work: Callable[[Iterator[Chart]], T], /) -> Generator[T, None, None]:
        ids = source.patient_ids()
        for first in range(0, len(ids), CHUNK_SIZE):
            yield work(map(source.chart, ids[first : first + CHUNK_SIZE]))

    return map_chunks
