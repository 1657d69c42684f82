"""Each method against its peers, for any data."""

import functools
import importlib.util

import faiss
import glum
import numpy as np
import statsmodels.api as sm
from pykdtree.kdtree import KDTree
from scipy import sparse, special
from scipy.spatial import cKDTree
from sklearn import discriminant_analysis, linear_model, neighbors

import oddsmith as od

from .harness import Race

LIBRARIES = {"scikit-learn": (linear_model, neighbors)}
if importlib.util.find_spec("sklearnex"):  # x86 only
    import sklearnex.linear_model
    import sklearnex.neighbors

    LIBRARIES = {"intelex": (sklearnex.linear_model, sklearnex.neighbors), **LIBRARIES}


def dense(x):
    return np.asarray(x.toarray() if sparse.issparse(x) else x, float)


def floors(x, pairs=1):
    """The bytes of x, and the arithmetic of its cross-products for so many weights."""
    if not sparse.issparse(x):
        return 8 * x.shape[0] * x.shape[1], pairs * x.shape[0] * x.shape[1] ** 2
    cells = np.diff(x.tocsr().indptr).astype(float)
    # Here the factor and its inverse count too.
    return 12 * x.nnz, pairs * (cells @ cells) + 2 * x.shape[1] ** 3 / 3


def fit_memory(x):
    return 0.1 * x.shape[0] * x.shape[1] * 8 + 100e6


def no_worse(ours, theirs):
    """For a loss that both minimise."""
    assert ours <= theirs + 1e-9 * abs(theirs), (
        f"our loss is {ours!r}, and theirs {theirs!r}"
    )


def _coefficients(model):
    return np.column_stack(
        [np.atleast_1d(model.intercept_), np.atleast_2d(model.coef_)]
    )


def _scores(x, beta):
    beta = np.nan_to_num(np.atleast_2d(beta).astype(float))
    return dense(x) @ beta[:, 1:].T + beta[:, 0]


def _with_ones(x):
    return np.column_stack([np.ones(x.shape[0]), dense(x)])


def _feeds(x, feed):
    """Calls that give x, and [1, x]. A `feed` makes them in the time taken."""
    if feed:
        return feed, lambda: _with_ones(feed())
    ones = _with_ones(x)
    return lambda: x, lambda: ones


def least_squares(x, y, weight=None, feed=None):
    feed, ones = _feeds(x, feed)

    def fit(model):
        return lambda: _coefficients(model.fit(feed(), y, sample_weight=weight))

    def loss(beta):
        squares = np.average((y - _scores(x, beta)[:, 0]) ** 2, weights=weight)
        return max(squares, 1e-20 * y.var())  # an exact fit leaves only rounding

    def check(ours, theirs):
        kept = np.isfinite(ours).ravel()
        if x.dtype == np.float32 and not kept.all():
            # A peer that keeps an aliased column gains by fitting its rounding, but
            # by no more than any column of noise would.
            assert loss(ours) <= loss(theirs) * (1 + 20 * (~kept).sum() / len(y))
            theirs = np.zeros(kept.size)
            theirs[kept] = np.linalg.lstsq(ones()[:, kept], y)[0]
        no_worse(loss(ours), loss(theirs))

    peers = {name: fit(lib.LinearRegression()) for name, (lib, _) in LIBRARIES.items()}
    peers["glum"] = fit(glum.GeneralizedLinearRegressor(alpha=0))
    peers["statsmodels"] = lambda: (
        (sm.OLS(y, ones()) if weight is None else sm.WLS(y, ones(), weight))
        .fit()
        .params
    )
    return Race(fit(od.LeastSquares()), peers, check, *floors(x), fit_memory(x))


def logistic(x, y, weight=None, feed=None):
    feed, ones = _feeds(x, feed)
    labels, codes = np.unique(y, return_inverse=True)

    def fit(model, target=y):
        return lambda: _coefficients(model.fit(feed(), target, sample_weight=weight))

    def loss(beta):
        scores = _scores(x, beta)
        if scores.shape[1] < len(labels):
            scores = np.column_stack([np.zeros(len(y)), scores])
        return -np.average(
            special.log_softmax(scores, axis=1)[np.arange(len(y)), codes],
            weights=weight,
        )

    peers = {
        "scikit-learn": fit(
            linear_model.LogisticRegression(C=np.inf, tol=1e-8, max_iter=1000)
        )
    }
    if "intelex" in LIBRARIES:  # given C=inf, it would hand the work to scikit-learn
        peers["intelex"] = fit(
            sklearnex.linear_model.LogisticRegression(C=1e300, tol=1e-8, max_iter=1000)
        )
    peers["scikit-learn Newton"] = fit(
        linear_model.LogisticRegression(C=np.inf, tol=1e-8, solver="newton-cholesky")
    )
    if len(labels) == 2:
        peers["glum"] = fit(
            glum.GeneralizedLinearRegressor(
                family="binomial", alpha=0, gradient_tol=1e-8
            ),
            codes,
        )
        if weight is None:
            peers["statsmodels"] = lambda: (
                sm.Logit(codes, ones()).fit(disp=False, tol=1e-8).params
            )

    def check(ours, theirs):
        # Under separation there is no minimum to be nearer to.
        if not getattr(model, "separation_", None):
            no_worse(loss(ours), loss(theirs))

    model = od.Logistic()
    pairs = len(labels) * (len(labels) - 1) / 2
    return Race(
        fit(model),
        peers,
        check,
        *floors(x, pairs),
        fit_memory(x),
    )


def discriminant(kind, x, y, predict=False):
    """Fitting, or with `predict` the probabilities of the training rows."""
    if kind == "LDA":
        ours, solvers = od.LDA, ("lsqr", "eigen", "svd")
        theirs = discriminant_analysis.LinearDiscriminantAnalysis
    else:
        ours, solvers = od.QDA, ("eigen", "svd")
        theirs = discriminant_analysis.QuadraticDiscriminantAnalysis

    def runner(model):
        if predict:
            model.fit(x, y)
            return lambda: (model.predict_proba(x), model)[1]
        return lambda: model.fit(x, y)

    @functools.cache
    def reference():
        """By the SVD of standardised columns: in mixed units the peers lose digits."""
        z = (dense(x) - dense(x).mean(axis=0)) / dense(x).std(axis=0)
        return theirs(solver="svd").fit(z, y).predict_proba(z[:1000])

    def check(*_):
        # The peer's divisor differs from ours, by version, by K in n.
        exact = [
            ours(mle=mle).fit(x, y).predict_proba(x[:1000]) for mle in (True, False)
        ]
        gap = min(np.abs(p - reference()).max() for p in exact)
        assert gap < 1e-7, f"probabilities differ by {gap:.1e}"

    (rows, columns), classes = x.shape, len(np.unique(y))
    operations = (
        rows
        * columns
        * (columns if not predict else classes * (2 if kind == "LDA" else columns))
    )
    peers = {
        f"scikit-learn {solver}": runner(theirs(solver=solver)) for solver in solvers
    }
    return Race(
        runner(ours()),
        peers,
        check,
        8 * rows * columns,
        operations,
        None if predict else fit_memory(x),
    )


def neighbours(x, queries, k=10):
    """Build and query. The answer is each query's k rows."""
    (count, columns), asked = x.shape, queries.shape[0]
    y = np.arange(count) % 2

    def estimator(model):
        return lambda: model.fit(x, y).kneighbors(queries)[1]

    def with_faiss():
        index = faiss.IndexFlatL2(x.shape[1])
        index.add(np.asarray(x, np.float32))
        return index.search(np.asarray(queries, np.float32), k)[1]

    def check(ours, theirs):
        def squares(rows):
            rows = rows.reshape(asked, k)[:500].astype(np.int64)
            near = dense(x[rows.ravel()]).reshape(*rows.shape, -1)
            return np.sort(((near - dense(queries[:500])[:, None]) ** 2).sum(axis=2))

        assert (squares(ours) <= squares(theirs) * (1 + 1e-12)).all(), (
            "the peer found nearer rows"
        )

    # Trees in many columns, and products on many rows, would take minutes.
    trees, products = columns <= 12, columns > 5 or count * asked < 1e10
    peers = {
        name: estimator(lib.KNeighborsClassifier(k, n_jobs=-1))
        for name, (_, lib) in LIBRARIES.items()
    }
    if trees:
        peers["pykdtree"] = lambda: KDTree(x).query(queries, k)[1]
        peers["cKDTree"] = lambda: cKDTree(x, balanced_tree=False).query(
            queries, k, workers=-1
        )[1]
    if products and not sparse.issparse(x):
        peers["faiss"] = with_faiss
    # The search may hold one more copy of the rows, and its answer.
    memory = 8 * x.size + 16 * k * asked + 100e6
    return Race(
        estimator(od.KNNClassifier(k)),
        peers,
        check,
        8 * (x.size + queries.size),
        memory_limit=memory,
    )
