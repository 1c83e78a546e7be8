"""sepsis-cds as its users run it: a command, or a service with a key."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from app.access.keys import key_hash
from tests.support.postgresql import free_port

COMMAND = [sys.executable, "-c", "from app.cli.main import main; main()"]
HOOK = "/cds-services/sepsis-risk"
KEY = "benchmark"


@contextmanager
def scratch() -> Iterator[Path]:
    with TemporaryDirectory() as folder:
        yield Path(folder)


def ignore_this_machines_settings() -> None:
    """Variables outrank the settings that a benchmark gives, and might name a real server or database."""
    for name in [name for name in os.environ if name.startswith("SEPSIS_CDS_")]:
        del os.environ[name]


def _environment(home: Path, **settings: object) -> dict[str, str]:
    """None of this machine's own settings, which might name a real server or database."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("SEPSIS_CDS_")}
    return kept | {f"SEPSIS_CDS_{name.upper()}": str(value) for name, value in {"home": home, **settings}.items()}


def run(home: Path, *arguments: object) -> str:
    """Gives what it printed."""
    done = subprocess.run([*COMMAND, *map(str, arguments)], env=_environment(home), capture_output=True, text=True)
    assert done.returncode == 0, f"{arguments}: {done.stderr}"
    return done.stdout + done.stderr


def python(code: str) -> None:
    subprocess.run([sys.executable, "-c", code], check=True)


class Client:
    """One connection of the standard library's, which adds less to a timing than httpx does."""

    def __init__(self, port: int) -> None:
        self.port, self._connection = port, HTTPConnection("127.0.0.1", port, timeout=300)

    def call(self, method: str, path: str, body: Any = None) -> bytes:
        sent = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        self._connection.request(method, path, sent, {"Authorization": f"Bearer {KEY}"})
        response = self._connection.getresponse()
        answer = response.read()
        assert response.status < 300, f"{method} {path}: {response.status} {answer[:200]!r}"
        return answer

    def get(self, path: str) -> Any:
        return json.loads(self.call("GET", path))

    def close(self) -> None:
        """The next call connects again. The server hangs up on a connection that idles."""
        self._connection.close()


@contextmanager
def serving(home: Path, **settings: object) -> Iterator[Client]:
    """From the moment that it is ready."""
    port, key = free_port(), f"{key_hash(KEY)}:clinician+admin+monitoring"
    environment = _environment(home, api_keys=key, max_requests_per_second=10**6, **settings)
    with (
        subprocess.Popen([*COMMAND, "serve", "--port", str(port)], env=environment, stderr=subprocess.DEVNULL) as it,
        closing(Client(port)) as client,
    ):
        try:
            while not _is_ready(client):
                assert it.poll() is None, "the service did not start"
                time.sleep(0.02)
            yield client
        finally:
            it.terminate()


def _is_ready(client: Client) -> bool:
    with suppress(ConnectionError), closing(client):
        return bool(client.get("/ready"))
    return False


def patient_view(patient_id: str, **more: object) -> bytes:
    context = {"userId": "Practitioner/1", "patientId": patient_id}
    return json.dumps({"hook": "patient-view", "hookInstance": "1", "context": context, **more}).encode()
