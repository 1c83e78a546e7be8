"""Runs sepsis-cds as its users do: as a command, or as a service with an API key."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT
from tempfile import TemporaryDirectory
from typing import Any

from app.access.keys import key_hash
from tests.support.postgresql import free_port

COMMAND = [sys.executable, "-c", "from app.cli.main import main; main()"]
HOOK = "/cds-services/sepsis-risk"
KEY = "benchmark"


@contextmanager
def scratch() -> Iterator[Path]:
    """Yield an empty folder, which is deleted afterwards."""
    with TemporaryDirectory() as folder:
        yield Path(folder)


def ignore_this_machines_settings() -> None:
    """Drop the SEPSIS_CDS_ variables, which outrank a benchmark's settings and might name a real server or database."""
    for name in [name for name in os.environ if name.startswith("SEPSIS_CDS_")]:
        del os.environ[name]


def _environment(home: Path, **settings: object) -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if not name.startswith("SEPSIS_CDS_")}
    return kept | {f"SEPSIS_CDS_{name.upper()}": str(value) for name, value in {"home": home, **settings}.items()}


def run(home: Path, *arguments: object, **settings: object) -> str:
    """Run a command, and return what it printed."""
    environment = _environment(home, **settings)
    done = subprocess.run([*COMMAND, *map(str, arguments)], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, f"{arguments}: {done.stderr}"
    return done.stdout + done.stderr


def seconds_until_it_prints(words: str, home: Path, *arguments: object, **settings: object) -> float:
    """Start a command that runs until it is stopped, and return how long it takes to print these words."""
    start, command = time.perf_counter(), [*COMMAND, *map(str, arguments)]
    environment = _environment(home, **settings)
    with subprocess.Popen(command, env=environment, stdout=PIPE, stderr=STDOUT, text=True) as process:
        try:
            assert any(words in line for line in process.stdout), f"{arguments} ended early"
            return time.perf_counter() - start
        finally:
            process.terminate()


def python(code: str) -> None:
    """Run code in a new interpreter."""
    subprocess.run([sys.executable, "-c", code], check=True)


class Client:
    """One connection of the standard library's, which adds less to a timing than httpx does."""

    def __init__(self, port: int) -> None:
        self.port, self._connection = port, HTTPConnection("127.0.0.1", port, timeout=300)

    def call(self, method: str, path: str, body: Any = None) -> bytes:
        """Return the body of the response. A redirect is not followed, and an error stops the benchmark."""
        sent = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        self._connection.request(method, path, sent, {"Authorization": f"Bearer {KEY}"})
        response = self._connection.getresponse()
        answer = response.read()
        assert response.status < 400, f"{method} {path}: {response.status} {answer[:200]!r}"
        return answer

    def get(self, path: str) -> Any:
        """Return a response's JSON."""
        return json.loads(self.call("GET", path))

    def close(self) -> None:
        """Hang up, as the server would on an idle connection. The next call connects again."""
        self._connection.close()


@contextmanager
def serving(home: Path, port: int | None = None, **settings: object) -> Iterator[Client]:
    """Start `serve`, and yield a client once it is ready."""
    port, key = port or free_port(), f"{key_hash(KEY)}:clinician+admin+monitoring"
    environment = _environment(home, api_keys=key, max_requests_per_second=10**6, **settings)
    with (
        subprocess.Popen([*COMMAND, "serve", "--port", str(port)], env=environment, stderr=DEVNULL) as process,
        closing(Client(port)) as client,
    ):
        try:
            while not _is_ready(client):
                assert process.poll() is None, "the service did not start"
                time.sleep(0.02)
            yield client
        finally:
            process.terminate()


def _is_ready(client: Client) -> bool:
    with suppress(ConnectionError), closing(client):
        return bool(client.get("/ready"))
    return False


def patient_view(patient_id: str, **more: object) -> bytes:
    """Return the body of a `patient-view` call."""
    context = {"userId": "Practitioner/1", "patientId": patient_id}
    return json.dumps({"hook": "patient-view", "hookInstance": "1", "context": context, **more}).encode()
