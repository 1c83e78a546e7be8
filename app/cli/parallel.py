"""Work spread over the processor's cores."""

import gc
import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from threading import Thread
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from app.errors import SepsisCdsError

Chunk = TypeVar("Chunk")
Result = TypeVar("Result")

MOST_PROCESSES = 8

_work: Callable[[Any], Any]  # set in each worker, which inherits it by forking, so that it need not be pickled


def cores() -> int:
    """Return how many worker processes to use.

    Workers are forked, so that they start with the source read and the models loaded. That is safe only on Linux, so
    elsewhere this is 1.
    """
    return min(len(os.sched_getaffinity(0)), MOST_PROCESSES) if sys.platform == "linux" else 1


@contextmanager
def parallel_map(
    work: Callable[[Chunk], Result], chunks: Sequence[Chunk], processes: int
) -> Iterator[Iterator[Result]]:
    """Run `work` on each chunk in forked processes, and yield an iterator of the results in order."""
    if (processes := min(processes, len(chunks))) < 2:
        yield map(work, chunks)
        return
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("fork"), _start_worker, (work,))
    try:
        yield pool.map(_run_chunk, chunks)
    except BrokenProcessPool:
        raise SepsisCdsError("A worker process was killed, most likely for lack of memory.") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(work: Callable[[Any], Any]) -> None:
    global _work
    _work = work
    threadpool_limits(1)  # the libraries' threads do not survive a fork, and waiting for them would never end
    gc.freeze()  # or a collection would copy all the memory that is shared with the parent
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    Thread(target=_end_with_parent, daemon=True).start()


def _run_chunk(chunk: Any) -> Any:
    return _work(chunk)


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
