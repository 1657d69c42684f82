"""Each kernel gives what the CPU's does, across the edges of its tiles."""

import cupy
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from oddsmith.compute.blocks import Block, Rows
from oddsmith.compute.columns import column_moments
from oddsmith.compute.cuda import scores
from oddsmith.compute.jit import NO_FLOATS
from oddsmith.compute.likelihood import log_likelihood
from oddsmith.compute.products import Group, by_class, cross_products
from oddsmith.compute.scores import linear_scores, squared_lengths
from oddsmith.methods.likelihood import Likelihood

from .conftest import REAL

ROWS = 20_011 if REAL else 139
LAYOUTS = {
    "rows": cupy.asarray,
    "columns": lambda x: cupy.asarray(x.T.copy()).T,
    "backwards": lambda x: cupy.asarray(np.repeat(x[::-1], 2, axis=1))[::-1, 1::2],
}
SHAPES = [
    (1, "f8", "rows"),
    (15, "f4", "columns"),
    (16, "i4", "backwards"),
    (3, "?", "rows"),
    (100, "f8", "rows"),
    (130, "f2", "columns"),
]
shapes = pytest.mark.parametrize(("width", "dtype", "layout"), SHAPES)


def table(width, dtype="f8", layout="rows", classes=3):
    """The same block on the host and on the card, and a shift."""
    rng = np.random.default_rng(width)
    x = (4 * rng.normal(size=(ROWS, width)) + 1).round(1 - (dtype == "?")).astype(dtype)
    rest = rng.integers(classes, size=ROWS), rng.uniform(0.5, 2, ROWS)
    return (
        Block(x.astype(float), *rest),
        Block(LAYOUTS[layout](x), *map(cupy.asarray, rest)),
        rng.normal(size=width),
    )


def assert_same(found, expected):
    """Up to the order of a sum, which can move it by an ulp for each term."""
    found = found.get() if isinstance(found, cupy.ndarray) else found
    doubt = ROWS * np.finfo(float).eps * np.abs(expected).max()
    assert_allclose(found, expected, rtol=0, atol=doubt)


@shapes
def test_cross_products_with_a_target(width, dtype, layout):
    *blocks, shift = table(width, dtype, layout)
    expected, found = (
        cross_products(b.x, np.r_[shift, 1], [(0, Group())], y=b.weight, reach=True)
        for b in blocks
    )
    assert_same(found.grams(), expected.grams())
    assert_array_equal(found.reach, expected.reach)


@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize("width", [7, 64])
def test_weighted_cross_products_by_class(width, pooled):
    *blocks, shift = table(width)
    expected, found = (
        cross_products(b.x, shift, by_class(b, 4), 4, pooled=pooled) for b in blocks
    )
    assert_same(found.grams(), expected.grams())
    assert_same(found.sums, expected.sums)
    assert_same(found.merge(expected).grams(), 2 * expected.grams())


@shapes
def test_scores(width, dtype, layout):
    host, card, shift = table(width, dtype, layout)
    rng = np.random.default_rng(0)
    beta = rng.normal(size=(70 if width == 16 else 3, 1 + width))
    assert_same(linear_scores(card.x, shift, beta), linear_scores(host.x, shift, beta))
    a = np.tril(rng.normal(size=(2, width + -width % 4, 1 + width)), 1)
    assert_same(squared_lengths(card.x, shift, a), squared_lengths(host.x, shift, a))
    centres, scales = rng.normal(size=(2, 2, width))
    assert_same(
        scores.scaled_squares(card.x, shift, centres, scales),
        (((host.x - shift)[:, None] - centres) ** 2 * scales**2).sum(axis=2).T,
    )


@pytest.mark.parametrize(
    ("classes", "width", "dtype", "layout"),
    [
        *((2, *shape) for shape in SHAPES),
        (2, 257, "f8", "rows"),
        (3, 64, "f4", "columns"),
        (40, 5, "f8", "rows"),
    ],
)
def test_log_likelihood(classes, width, dtype, layout):
    *blocks, shift = table(width, dtype, layout, classes)
    if classes == 2 and width % 2:
        blocks = [b._replace(offset=b.weight, weight=NO_FLOATS) for b in blocks]
    beta = np.random.default_rng(0).normal(size=(classes - 1, 1 + width)) / width
    expected, found = (
        log_likelihood(b, shift, beta, probabilities=True) for b in blocks
    )
    for ours, theirs in zip(found, expected, strict=True):
        assert_same(ours, theirs)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_value_and_gradient_survive_far_in_the_tails(classes):
    x, y = np.array([[-60.0], [70.0]]), np.array([0, classes - 1])
    beta = np.column_stack([np.zeros(classes - 1), np.arange(1.0, classes)])
    expected, found = (
        log_likelihood(Block(move(x), move(y)), np.zeros(1), beta)[:2]
        for move in (np.asarray, cupy.asarray)
    )
    for ours, theirs in zip(found, expected, strict=True):
        assert 0 < np.abs(theirs).max() < 1e-20
        assert_allclose(ours, theirs, rtol=1e-13)


def test_a_hessian_is_not_shared_among_threads(launched):
    x, y = cupy.ones((1000, 60)), cupy.arange(1000) % 4
    likelihood = Likelihood(Rows(x, y), 4, np.zeros(60), np.ones(61, bool))
    assert_allclose(likelihood(np.zeros(183), True).curvature.diagonal(), 1000 * 3 / 16)
    assert launched.count("products._products") == len(likelihood.pairs)


@shapes
def test_column_moments(width, dtype, layout):
    host, card, shift = table(width, dtype, layout)
    rows = np.flatnonzero(host.y == 1)
    total, mean, squares = column_moments(
        card.x, Group(card.weight, cupy.asarray(rows)), shift
    )
    z, w = host.x[rows] - shift, host.weight[rows]
    assert_same(total, w.sum())
    assert_same(mean, w @ z / w.sum())
    assert_same(squares, w @ (z - w @ z / w.sum()) ** 2)
