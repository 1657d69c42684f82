"""A short run of the coverage simulation. Bounds are three of its standard errors."""

import runpy
from pathlib import Path

import numpy as np
import pytest

SIMULATION = runpy.run_path(Path(__file__).parents[1] / "simulations/intervals.py")


def test_intervals_of_estimates_cover_about_95_percent():
    rng = np.random.default_rng(1)
    found = SIMULATION["shares"](lambda: SIMULATION["inference"](rng), 300)
    assert found == pytest.approx(dict.fromkeys(found, 0.95), abs=0.038)


def test_loss_intervals_cover_and_equal_methods_are_seldom_told_apart():
    rng = np.random.default_rng(1)
    population = SIMULATION["sample"](10_000, rng)
    found = SIMULATION["shares"](lambda: SIMULATION["comparison"](rng, population), 60)
    for name, share in found.items():
        misses = share if name.startswith(("Told", "Said")) else 1 - share
        assert misses < 0.05 + 0.085, name
