"""Running `sepsis-cds` in this process."""

import csv
import sys
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from types import SimpleNamespace
from unittest.mock import patch

from app.cli.main import main


def run(*arguments):
    out, err, status = StringIO(), StringIO(), 0
    with patch.object(sys, "argv", ["sepsis-cds", *map(str, arguments)]), redirect_stdout(out), redirect_stderr(err):
        try:
            main()
        except SystemExit as exit:
            status = exit.code
    return SimpleNamespace(status=status, out=out.getvalue(), err=err.getvalue())


def timeline(source, folder, *options):
    result = run("timeline", source, "--out", folder / "timeline.csv", *options)
    assert result.status == 0, result.err
    with (folder / "timeline.csv").open() as stream:
        return list(csv.DictReader(stream))
