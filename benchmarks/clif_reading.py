"""How fast CLIF tables become charts, and in how much memory, as the tables grow.

python -m benchmarks.clif_reading ../shared/data/eicu-clif --copies 1 30
"""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from app.chart.stays import all_stays
from app.chart.time import HOUR
from app.sources.clif.source import ClifSource
from app.terminology.lookup import Terminology
from benchmarks.timing.stopwatch import row


def write_copies(source: Path, folder: Path, copies: int) -> None:
    """Write each table so many times over, each time under new ids."""
    for file in source.glob("clif_*.parquet"):
        table = pd.read_parquet(file)
        ids = [name for name in ("patient_id", "hospitalization_id") if name in table]
        schema = pa.Schema.from_pandas(table)
        with parquet.ParquetWriter(folder / file.name, schema) as writer:
            for copy in range(copies):
                renamed = table.assign(**{name: table[name] + f"-{copy}" for name in ids})
                writer.write_table(pa.Table.from_pandas(renamed, schema))


def measure(folder: Path) -> tuple[int, float, float, float]:
    """Return the patients, their ICU hours, the CPU seconds taken to make every chart, and the peak megabytes."""
    source, started = ClifSource(folder, Terminology()), time.process_time()
    patients = source.patient_ids()
    hours = sum(stay.end - stay.start for patient in patients for stay in all_stays(source.chart(patient))) / HOUR
    return len(patients), hours, time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3


def main() -> None:
    """Print a row of measurements for each number of copies."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path)
    parser.add_argument("--copies", type=int, nargs="+", default=[1, 30])
    options = parser.parse_args()
    row("Patients", "ICU hours", "CPU seconds", "Hours a CPU second", "Peak MB")
    for copies in options.copies:
        with TemporaryDirectory() as folder, ProcessPoolExecutor(1, max_tasks_per_child=1) as fresh:
            fresh.submit(write_copies, options.tables, Path(folder), copies).result()
            patients, hours, seconds, megabytes = fresh.submit(measure, Path(folder)).result()
        row(f"{patients:,}", f"{hours:,.0f}", f"{seconds:.1f}", f"{hours / seconds:,.0f}", f"{megabytes:,.0f}")


if __name__ == "__main__":
    main()
