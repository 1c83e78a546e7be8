"""Real `serve` and `worker` processes, and faults of their machine."""

import os
import resource
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import httpx

from tests.support.postgresql import free_port
from tests.support.privacy import assert_private
from tests.support.story import NOW, Story

UNIT = "icu"
# The command, with a clock that SIGUSR1 sets back five hours and SIGUSR2 puts right.
_PROGRAM = """
import signal, time
true_time = time.time
signal.signal(signal.SIGUSR1, lambda *_: setattr(time, "time", lambda: true_time() - 5 * 3600))
signal.signal(signal.SIGUSR2, lambda *_: setattr(time, "time", true_time))
from app.cli.main import main
main()
"""


def eventually(condition, within=120):
    """Return the condition's result once it is true, or fail after that many seconds."""
    deadline = time.monotonic() + within
    while True:
        with suppress(httpx.HTTPError):
            if result := condition():
                return result
        assert time.monotonic() < deadline, "the condition was never met"
        time.sleep(0.2)


class Fleet:
    """Some `serve` and `worker` processes, which run for the length of a `with` block."""

    def __init__(self, folder, replicas, workers, ports=None, **settings):
        self.ports = ports or [free_port() for _ in range(replicas)]
        serve = ["serve"] if "api_keys" in settings else ["serve", "--no-auth"]
        self._commands = [[*serve, "--port", str(port)] for port in self.ports] + [["worker"]] * workers
        settings = {"home": folder, **settings}
        self._environment = {name: value for name, value in os.environ.items() if not name.startswith("SEPSIS_CDS_")}
        self._environment |= {f"SEPSIS_CDS_{name.upper()}": str(value) for name, value in settings.items() if value}
        self.log, self.sqlite_file = folder / "log", folder / "sepsis-cds.db"

    def __enter__(self):
        self.processes = [self._start(command) for command in self._commands]
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()
            process.wait()
        assert_private(self.log.read_text())

    def _start(self, command):
        with self.log.open("a") as log:
            program = [sys.executable, "-c", _PROGRAM, *command]
            return subprocess.Popen(program, env=self._environment, stdout=log, stderr=log)

    def kill(self, number):
        """Kill a process with SIGKILL, and start it again as a supervisor would."""
        self.processes[number].kill()
        self.processes[number].wait()
        self.processes[number] = self._start(self._commands[number])

    @contextmanager
    def clock_stepped_back(self):
        for process in self.processes:
            process.send_signal(signal.SIGUSR1)
        try:
            yield
        finally:
            for process in self.processes:
                process.send_signal(signal.SIGUSR2)

    @contextmanager
    def sqlite_locked(self):
        with closing(sqlite3.connect(self.sqlite_file, timeout=60, isolation_level=None)) as connection:
            connection.execute("BEGIN EXCLUSIVE")
            yield

    @contextmanager
    def disk_full(self):
        """Stop the processes from writing any file, the log included. This needs Linux."""
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        for process in self.processes:
            resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (0, limits[1]))
        try:
            yield
        finally:
            for process in self.processes:
                resource.prlimit(process.pid, resource.RLIMIT_FSIZE, limits)

    def peak_megabytes(self):
        """Return the most memory that the first process has had."""
        status = Path(f"/proc/{self.processes[0].pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024

    def call(self, method, path, replica=0, **more):
        url = f"http://127.0.0.1:{self.ports[replica]}{path}"
        return httpx.request(method, url, **{"timeout": 30} | more).raise_for_status()

    def wait_until_up(self):
        def started():
            lines = self.log.read_text()
            return lines.count("Uvicorn running") + lines.count("worker started")

        eventually(lambda: started() >= len(self._commands))


def hours_from_story(seconds_from_now):
    """Return a time on the real clock as an hour of a Story."""
    return (time.time() + seconds_from_now - NOW.timestamp()) / 3600


def admitted_now(id):
    now = hours_from_story(0)
    story = Story(now - 6, id=id).vitals(end=now).measure(now - 5, platelets=250, lactate=1)
    story.resources[1]["location"] = [{"location": {"reference": f"Location/{UNIT}"}}]
    return story


def in_shock_now(id):
    now = hours_from_story(0)
    story = admitted_now(id).culture(now - 3).give("meropenem", now - 2.5).measure(now - 2, platelets=60)
    return story.measure(now - 1, lactate=4).infuse(start=now - 1)
