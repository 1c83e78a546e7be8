"""A real PostgreSQL server of our own, on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import psycopg


def programs():
    on_path = shutil.which("initdb")
    debian = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return (found := on_path or debian) and Path(found).resolve().parent


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _signal(pids, number):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(int(pid), number)


class PostgreSql:
    def __enter__(self):
        self._folder, self._port, self._numbers = Path(tempfile.mkdtemp()), free_port(), count()
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync")
        self.start()
        return self

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self._folder)

    def start(self):
        self._run("pg_ctl", "-D", "data", "-l", "log", "-o", f"-h 127.0.0.1 -p {self._port} -k ''", "-w", "start")

    def crash(self):
        self._run("pg_ctl", "-D", "data", "-m", "immediate", "-w", "stop")

    @contextmanager
    def frozen(self):
        """It takes connections and statements, and answers none."""
        postmaster = int((self._folder / "data" / "postmaster.pid").read_text().split()[0])
        os.kill(postmaster, signal.SIGSTOP)
        children = subprocess.run(["pgrep", "-P", str(postmaster)], capture_output=True).stdout.split()
        try:
            _signal(children, signal.SIGSTOP)
            yield
        finally:
            _signal([*children, postmaster], signal.SIGCONT)

    def new_database(self):
        name, base = f"test{next(self._numbers)}", f"postgresql://postgres@127.0.0.1:{self._port}"
        with psycopg.connect(f"{base}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{base}/{name}"

    def _run(self, program, *arguments):
        subprocess.run(
            [programs() / program, *arguments], cwd=self._folder, user=self._user, check=True, capture_output=True
        )
