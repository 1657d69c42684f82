"""`oddsmith lab`: simulations with a known truth, and the same questions of a table."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

import oddsmith as od

from . import options as o

app = typer.Typer(
    help="Bias, variance and the curse of dimensionality.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

Seed = Annotated[int, Option(metavar="N", help="Seeds the random draws.")]
Repeats = Annotated[int, Option(metavar="N", help="How many training sets.")]


@app.command()
def bias_variance(
    population: Annotated[
        str,
        Option(
            metavar="NAME",
            help="bump, cubic or linear, which have numbers; gaussian, "
            "gaussian-unequal or mixture, which have classes.",
        ),
    ] = "bump",
    method: Annotated[
        str,
        Option(
            metavar="M",
            help="least-squares, logistic, indicator, lda, qda, naive-bayes or knn.",
        ),
    ] = "knn",
    k: Annotated[
        str | None,
        Option("--k", "-k", metavar="K,...", help="Neighbours for knn; by default 1."),
    ] = None,
    dimensions: Annotated[
        str | None,
        Option(metavar="P,...", help="By default 10 for numbers, and 2 for classes."),
    ] = None,
    rows: Annotated[
        str, Option(metavar="N,...", help="The size of each training set.")
    ] = "100",
    repeats: Repeats = 1000,
    noise: Annotated[
        float | None,
        Option(metavar="SD", help="For numbers; by default 0, and 1 for linear."),
    ] = None,
    at: Annotated[
        str | None,
        Option(
            metavar="PLACE",
            help="origin, average, or a point such as 0.5,0. By default origin for "
            "numbers, and average for classes.",
        ),
    ] = None,
    points: Annotated[
        int, Option(metavar="N", help="How many inputs --at average draws.")
    ] = 500,
    cost: o.Cost = None,
    loss: o.Loss = None,
    option: o.MethodOption = None,
    seed: Seed = 0,
    as_json: o.Json = False,
) -> None:
    """Split a method's error into noise, bias squared and variance.

    Several values of --k, --dimensions or --rows, such as 1,5,25, make a sweep.
    """
    sizes = {
        name: _numbers(f"--{name}", text)
        for name, text in (("k", k), ("dimensions", dimensions), ("rows", rows))
        if text is not None
    }
    swept = any(len(values) > 1 for values in sizes.values())
    settings = {
        **{name: v if len(v) > 1 else v[0] for name, v in sizes.items()},
        **_keywords(cost, loss, option),
        "at": at if not at or at in ("origin", "average") else _numbers("--at", at),
        "points": points,
        "repeats": repeats,
        "noise": noise,
        "seed": seed,
    }
    run = od.lab.sweep if swept else od.lab.bias_variance
    _show(run(population, method, **settings), as_json)


@app.command()
def bootstrap(
    data: o.Data,
    formula: o.Formula,
    method: Annotated[str | None, Option(metavar="M", help="As for fit.")] = None,
    k: o.K = None,
    test: Annotated[
        str | None,
        Option(metavar="DATA", help="Test on this table, and hold no rows out."),
    ] = None,
    repeats: Repeats = 200,
    cost: o.Cost = None,
    loss: o.Loss = None,
    option: o.MethodOption = None,
    sheet: o.Sheet = None,
    read: o.Read = None,
    seed: Seed = 0,
    as_json: o.Json = False,
) -> None:
    """Split the error on a table into variance, and bias plus noise."""
    settings = _keywords(cost, loss, option, k=k)
    settings |= {"test": test, "repeats": repeats, "read": o.read_options(read, sheet)}
    _show(od.lab.bootstrap(formula, data, method, seed=seed, **settings), as_json)


@app.command()
def dimension(
    data: o.Data,
    formula: o.Formula,
    k: Annotated[
        int | None, Option("--k", "-k", metavar="K", help="Neighbours; by default 5.")
    ] = None,
    weights: o.Weights = None,
    sheet: o.Sheet = None,
    read: o.Read = None,
    as_json: o.Json = False,
) -> None:
    """Check whether a table has too many columns for neighbours or QDA."""
    options = o.read_options(read, sheet)
    _show(
        od.lab.dimension_check(formula, data, k=k, weights=weights, read=options),
        as_json,
    )


@app.command()
def learning_curve(
    data: o.Data,
    formula: o.Formula,
    method: Annotated[
        list[str] | None,
        Option(
            "--method",
            "--methods",
            metavar="M,...",
            help="By default the linear method and knn.",
        ),
    ] = None,
    sizes: Annotated[
        str | None, Option(metavar="N,...", help="The numbers of training rows.")
    ] = None,
    folds: Annotated[int, Option(metavar="N", help="How many folds.")] = 5,
    k: o.K = None,
    cost: o.Cost = None,
    loss: o.Loss = None,
    option: o.MethodOption = None,
    sheet: o.Sheet = None,
    read: o.Read = None,
    seed: Seed = 0,
    as_json: o.Json = False,
) -> None:
    """Show whether more rows would help."""
    methods = o.method_names(method)
    settings = _keywords(cost, loss, option, k=k)
    settings |= {
        "sizes": None if sizes is None else _numbers("--sizes", sizes),
        "folds": folds,
        "read": o.read_options(read, sheet),
    }
    _show(od.lab.learning_curve(formula, data, methods, seed=seed, **settings), as_json)


@app.command()
def formulas(
    rows: Annotated[int, Option(metavar="N", help="The sample's size.")] = 500,
    dimensions: Annotated[int, Option(metavar="P", help="How many columns.")] = 10,
    share: Annotated[
        float, Option(metavar="R", help="The share that a neighbourhood holds.")
    ] = 0.01,
    classes: Annotated[int, Option(metavar="K", help="For LDA and QDA.")] = 2,
    noise: Annotated[float, Option(metavar="SD", help="For least squares.")] = 1.0,
    seed: Seed = 0,
    as_json: o.Json = False,
) -> None:
    """Print the closed forms, each beside a simulation."""
    _show(
        od.lab.closed_forms(
            rows, dimensions, share=share, classes=classes, noise=noise, seed=seed
        ),
        as_json,
    )


@app.command()
def figures(
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write into.")],
) -> None:
    """Draw the figures as PNG, with a page that explains each."""
    print(od.lab.figures(out))


def _show(result: Any, as_json: bool) -> None:
    from .commands import show  # which imports this module

    show(result, as_json)


def _numbers(flag: str, text: str) -> list[Any]:
    values = [o.literal(part.strip()) for part in text.split(",")]
    if any(isinstance(value, str | bool) for value in values):
        words = ", or origin or average" if flag == "--at" else ""
        raise od.InputError(
            f'Cannot read "{flag} {text}". Give numbers, with commas between{words}.'
        )
    return values


def _keywords(
    cost: list[str] | None, loss: str | None, option: list[str] | None, **own: Any
) -> dict[str, Any]:
    """The loss and the method's own options, as `fit` reads them."""
    own["loss"] = o.chosen_loss(cost, loss)
    return own | o.method_options(option, "intercept")
