"""Kill the service and its workers at random moments, with every other fault in between; count what is lost.

python benchmarks/ordeal.py sqlite|postgresql [KILLS]

With PostgreSQL there are two replicas and two workers, and with SQLite one process.
"""

import argparse
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.ordeal import ordeal
from tests.support.postgresql import PostgreSql

PATIENTS = 25

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("database", choices=["sqlite", "postgresql"])
    parser.add_argument("kills", nargs="?", type=int, default=50)
    given = parser.parse_args()
    with TemporaryDirectory() as folder, PostgreSql() if given.database == "postgresql" else nullcontext() as server:
        print(*ordeal(Path(folder), given.kills, server, patients=min(PATIENTS, given.kills)), sep="\n")
