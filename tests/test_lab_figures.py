"""The figures: all are drawn and explained, and their curves are the theory's."""

import re

import numpy as np
import pytest
from matplotlib import image

import oddsmith as od
from oddsmith import lab


def test_the_command_draws_and_explains_every_figure(oddsmith, tmp_path):
    done = oddsmith("lab", "figures", "--out", "new/slides")
    assert done.returncode == 0, done.stderr
    assert "Warning" not in done.stderr
    index = tmp_path / done.stdout.strip()
    shown = re.findall(r'<img src="(.+?)".*\n<p>(.+)</p>', index.read_text("utf-8"))
    assert len(shown) == 19
    files = {path.name for path in index.parent.iterdir()}
    assert files == {"index.html", *(file for file, _ in shown)}
    for file, explanation in shown:
        pixels = image.imread(index.parent / file)[..., :3]
        assert (np.ptp(pixels, axis=2) > 0.2).mean() > 0.001, f"{file} has no colour"
        assert len(explanation.split()) > 20


def test_the_threshold_figure_passes_through_the_confusion_matrices():
    (ax,) = lab.figure("errors-against-threshold").axes
    wrong, missed, flagged = (
        np.interp([0.2, 0.5], *c.get_data()) for c in ax.lines[:3]
    )
    assert wrong * 10_000 == pytest.approx([235 + 138, 23 + 252])
    assert missed * 333 == pytest.approx([138, 252])
    assert flagged * 9667 == pytest.approx([235, 23])


def test_the_confounding_figure_reverses():
    others, students, others_overall, students_overall = (
        line.get_ydata() for line in lab.figure("confounding").axes[0].lines
    )
    assert (students < others).all()
    assert students_overall[0] > others_overall[0]


def test_refusals(tmp_path):
    with pytest.raises(od.InputError, match='Did you mean "roc-curve"'):
        lab.figure("roc-curves")
    (tmp_path / "file").touch()
    with pytest.raises(od.InputError, match="Cannot make the folder"):
        lab.figures(tmp_path / "file")
