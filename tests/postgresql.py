"""A real PostgreSQL server of our own, on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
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

    def new_database(self):
        name, base = f"test{next(self._numbers)}", f"postgresql://postgres@127.0.0.1:{self._port}"
        with psycopg.connect(f"{base}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{base}/{name}"

    def _run(self, program, *arguments):
        subprocess.run(
            [programs() / program, *arguments], cwd=self._folder, user=self._user, check=True, capture_output=True
        )
