"""Training, the gate and reports as background jobs: one at a time, in a low-priority process of its own."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from tempfile import TemporaryDirectory
from typing import NamedTuple, Unpack
from uuid import uuid4

import msgspec
from pydantic import SecretStr
from sqlalchemy.exc import SQLAlchemyError

from app.errors import ConflictError, NotFoundError, SepsisCdsError
from app.jobs.requests import JobRequest
from app.logs import log_crash
from app.settings import Settings
from app.store import jobs as store
from app.store.database import Database
from app.store.jobs import Job

HEARTBEAT = 5.0  # seconds
DEAD_AFTER = 60.0
NICENESS = 10
DIED = "Its process died. Start it again."
_ONE_THREAD = ("OMP_NUM_THREADS", "OMP_THREAD_LIMIT", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "LOKY_MAX_CPU_COUNT")
_PROGRAM = f"import os; os.nice({NICENESS}); from app.cli.main import main; main()"


class JobRunningError(ConflictError):
    """Another job is running."""


class _Cancelled(BaseException):
    """Ends the work in a job's process. It is no Exception, so that nothing on the way takes it for a fault."""


class _Child(NamedTuple):
    job_id: str
    process: subprocess.Popen[bytes]
    watcher: threading.Thread


class Jobs:
    """Starts, lists and cancels jobs. Any replica can cancel one that another started."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._settings = database, settings
        self._child: _Child | None = None

    def listed(self, job_id: str | None = None) -> list[Job]:
        """Return the latest jobs, newest first; or only this one."""
        with self._database.transaction() as connection:
            store.fail_running_job(connection, DIED, unseen_since=time.time() - DEAD_AFTER)
            return store.latest_jobs(connection, job_id)

    def get(self, job_id: str) -> Job:
        """Return one job."""
        if found := self.listed(job_id):
            return found[0]
        raise NotFoundError("There is no such job.")

    def start(self, name: str, request: JobRequest, actor: str, version: str | None = None) -> Job:
        """Start a job about the model or report of that name. `version` is the one to promote."""
        job_id, now = str(uuid4()), time.time()
        with self._database.transaction() as connection:
            store.fail_running_job(connection, DIED, unseen_since=now - DEAD_AFTER)
            opened = store.open_job(
                connection,
                now,
                id=job_id,
                name=name,
                actor=actor,
                request=msgspec.to_builtins(request),
                message="Starting",
                version=version,
            )
            if not opened:
                raise JobRunningError("Another job is running, and only one can. Wait for it to end, or cancel it.")
        self._launch(job_id)
        return self.get(job_id)

    def cancel(self, job_id: str, actor: str) -> Job:
        """Stop a job, and return it. One that has already ended stays as it is."""
        with self._database.transaction() as connection:
            message = f"{actor} cancelled it, and nothing was kept."
            store.cancel_job(connection, job_id, message)
        job = self.get(job_id)
        if job.status == "cancelled" and self._child and self._child.job_id == job_id:
            self.stop()
        return job

    def stop(self) -> None:
        """End the process that this replica started, if there is one."""
        if child := self._child:
            child.process.kill()
            child.watcher.join(HEARTBEAT)

    def _launch(self, job_id: str) -> None:
        scratch = TemporaryDirectory(prefix="sepsis-cds-job-")  # ours, so that a killed job leaves nothing behind
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", _PROGRAM, "models", "run-job", job_id],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            env=os.environ | dict.fromkeys(_ONE_THREAD, "1") | {"TMPDIR": scratch.name},
        )
        watcher = threading.Thread(target=self._watch, args=[job_id, process, scratch], name="job", daemon=True)
        self._child = _Child(job_id, process, watcher)
        watcher.start()

    def _watch(self, job_id: str, process: subprocess.Popen[bytes], scratch: TemporaryDirectory[str]) -> None:
        """Write the job's heartbeat until it ends. The service does this, since a busy machine may starve the job."""
        assert process.stdin
        with scratch, suppress(BrokenPipeError), process:
            # By pipe: the settings hold secrets, which a command line would show to every user.
            process.stdin.write(msgspec.json.encode(self._settings.model_dump(), enc_hook=_encode_with_secrets) + b"\n")
            process.stdin.flush()
            while not _ends_within(process, HEARTBEAT):
                with suppress(SQLAlchemyError):
                    if not _update_unless_cancelled(self._database, job_id, seen_at=time.time()):
                        process.kill()
        with suppress(SQLAlchemyError), self._database.transaction() as connection:
            store.fail_running_job(connection, DIED, id=job_id)


def _update_unless_cancelled(database: Database, job_id: str, **changes: Unpack[store.JobUpdate]) -> bool:
    """Update a running job's row, and return False if it has been cancelled."""
    with database.transaction() as connection:
        store.change_running_job(connection, job_id, **changes)
        return store.latest_jobs(connection, job_id)[0].status != "cancelled"


def _ends_within(process: subprocess.Popen[bytes], seconds: float) -> bool:
    with suppress(subprocess.TimeoutExpired):
        process.wait(seconds)
    return process.returncode is not None


def _encode_with_secrets(value: object) -> str:
    return value.get_secret_value() if isinstance(value, SecretStr) else str(value)


def settings_from_service() -> Settings:
    """Read the service's settings in the job's process, which from here on ends when the service does."""
    settings = Settings(**msgspec.json.decode(sys.stdin.buffer.readline()))

    def end_with_service() -> None:
        os.read(sys.stdin.fileno(), 1)
        os._exit(1)

    threading.Thread(target=end_with_service, daemon=True).start()
    return settings


class JobResult(NamedTuple):
    """The result of a job that succeeded."""

    message: str
    version: str | None = None


Progress = Callable[[str], None]  # it does not return if the job has been cancelled: call it before saving anything
Work = Callable[[Job, Progress], JobResult]


def carry_out(database: Database, job_id: str, work: Work) -> None:
    """Do a job's work in its own process, and record how it ended."""

    def progress(step: str) -> None:
        if not _update_unless_cancelled(database, job_id, message=step.strip()):
            raise _Cancelled

    with database.reading() as connection:
        (job,) = store.latest_jobs(connection, job_id)
    status: store.JobStatus = "failed"
    version = job.version
    try:
        progress("Starting")
        message, version = work(job, progress)
        status = "succeeded"
    except _Cancelled:
        return
    except SepsisCdsError as error:
        message = str(error)
    except Exception as error:  # its text may quote a chart
        log_crash(error)
        message = "It crashed. The service's log has the details."
    with database.transaction() as connection:
        store.end_job(connection, job_id, status, message, version)
