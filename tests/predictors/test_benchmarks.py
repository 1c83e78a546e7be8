"""The commands that the methods' pages give for their figures can at least start."""

from importlib import import_module

import pytest


@pytest.mark.parametrize(
    "name", ["adaptation", "insight", "onset", "pediatric", "physiomarkers", "prediction", "preshock", "travel"]
)
def test_a_benchmark_imports_only_what_exists(name):
    assert callable(import_module(f"benchmarks.{name}").main)
