"""The commands."""

import json
import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import oddsmith as od

from . import lab
from . import options as o

app = typer.Typer(
    help="From a table and the cost of being wrong to a decision rule.\n\n\b\n"
    'oddsmith compare example:default "default ~ balance + student" --cost Yes=4',
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Rich's help would triple the time that --help takes
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.add_typer(lab.app, name="lab")


def tell(message: str) -> None:
    """Write a note to standard error."""
    from ..present.document import wrap

    print(
        *wrap(message) if sys.stderr.isatty() else [message], sep="\n", file=sys.stderr
    )


def show(result: Any, as_json: bool) -> None:
    print(
        json.dumps(result.to_dict(), ensure_ascii=False, indent=2)
        if as_json
        else result
    )


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"oddsmith {od.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, help="Print the version."),
    ] = False,
) -> None:
    pass


@app.command()
def compare(
    context: typer.Context,
    data: o.Data,
    formula: o.Formula,
    method: Annotated[
        list[str] | None,
        typer.Option(
            "--method",
            "--methods",
            metavar="M,...",
            help="The methods to compare; by default all that apply.",
        ),
    ] = None,
    cost: o.Cost = None,
    loss: o.Loss = None,
    prior: o.Prior = None,
    positive: o.Positive = None,
    weights: o.Weights = None,
    offset: o.Offset = None,
    threshold: o.Threshold = None,
    sensitivity: o.Sensitivity = None,
    specificity: o.Specificity = None,
    folds: Annotated[
        str, typer.Option(metavar="N", help="How many folds, or loo for leave-one-out.")
    ] = "10",
    repeats: Annotated[
        int, typer.Option(metavar="N", help="How many shuffles to average over.")
    ] = 1,
    group: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN", help="Keep rows that share this value in one fold."
        ),
    ] = None,
    time: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN", help="Predict each period from the rows before it."
        ),
    ] = None,
    test: Annotated[
        str | None,
        typer.Option(metavar="DATA", help="Test on this table, in place of folds."),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Seeds the shuffle.")] = 0,
    k: o.K = None,
    standardize: o.Standardize = None,
    option: o.MethodOption = None,
    sheet: o.Sheet = None,
    read: o.Read = None,
    scheduler: o.Scheduler = None,
    save: o.Save = None,
    report: o.Report = None,
    as_json: o.Json = False,
) -> None:
    """Cross-validate the methods, and rank them by expected cost."""
    o.check_outputs([data, loss, test], save, report)
    methods = o.method_names(method)
    with od.on_cluster(scheduler):
        result = od.compare(formula, data, methods, **o.keywords(context.params))
        _deliver(result, result.best, save, report, as_json)


@app.command()
def fit(
    context: typer.Context,
    data: o.Data,
    formula: o.Formula,
    method: Annotated[
        str | None,
        typer.Option(
            metavar="M",
            help="least-squares, quantile, logistic, indicator, lda, qda, "
            "naive-bayes or knn. By default logistic for classes, least-squares "
            "for numbers.",
        ),
    ] = None,
    cost: o.Cost = None,
    loss: o.Loss = None,
    prior: o.Prior = None,
    positive: o.Positive = None,
    weights: o.Weights = None,
    offset: o.Offset = None,
    threshold: o.Threshold = None,
    sensitivity: o.Sensitivity = None,
    specificity: o.Specificity = None,
    k: o.K = None,
    standardize: o.Standardize = None,
    option: o.MethodOption = None,
    sheet: o.Sheet = None,
    read: o.Read = None,
    scheduler: o.Scheduler = None,
    device: Annotated[
        str | None,
        typer.Option(metavar="cpu|cuda", help="cuda sends the rows through a GPU."),
    ] = None,
    save: o.Save = None,
    report: o.Report = None,
    as_json: o.Json = False,
) -> None:
    """Fit one method, and print its summary."""
    o.check_outputs([data, loss], save, report)
    with od.on_cluster(scheduler):
        model = od.fit(formula, data, method, **o.keywords(context.params))
        _deliver(model, model, save, report, as_json)


@app.command()
def predict(
    model: o.ModelFile,
    data: o.Data,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Write here, and not as CSV to standard output.",
        ),
    ] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN ...",
            help="Copy these columns, such as an identifier, to the output.",
        ),
    ] = None,
    more: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="")] = None,
    interval: Annotated[
        str | None,
        typer.Option(
            metavar="KIND", help="Add 95% intervals: confidence or prediction."
        ),
    ] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Stop if any row cannot be scored.")
    ] = False,
    sheet: o.Sheet = None,
    read: o.Read = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Score new rows with a saved model."""
    if more and not keep:  # the words after --keep's first column land in `more`
        raise od.InputError(
            f'Got the extra argument "{more[0]}". For several files, give one glob in '
            "quotes."
        )
    o.check_outputs([model, data], output)
    kept = [*(keep or ()), *(more or ())]
    with od.on_cluster(scheduler):
        od.load(model).write_predictions(
            data,
            output,
            interval=interval,
            keep=kept,
            strict=strict,
            read=o.read_options(read, sheet),
        )


@app.command()
def evaluate(
    model: o.ModelFile,
    data: o.Data,
    sheet: o.Sheet = None,
    read: o.Read = None,
    scheduler: o.Scheduler = None,
    as_json: o.Json = False,
) -> None:
    """Measure a saved model on labelled rows."""
    with od.on_cluster(scheduler):
        show(od.load(model).evaluate(data, read=o.read_options(read, sheet)), as_json)


@app.command()
def explain(
    model: o.ModelFile,
    term: Annotated[str, typer.Argument(metavar="TERM", help="A term of its formula.")],
    as_json: o.Json = False,
) -> None:
    """Show a term's effect alone and adjusted, and what moves it."""
    show(od.load(model).explain(term), as_json)


def _deliver(
    result: Any,
    model: "od.Model",
    save: Path | None,
    report: Path | None,
    as_json: bool,
) -> None:
    # Files are written first, so that a closed pipe cannot lose them.
    if save:
        model.save(save)
    if report:
        result.report(report, command=shlex.join(["oddsmith", *sys.argv[1:]]))
    show(result, as_json)
    sys.stdout.flush()
    if save:
        tell(f"Saved the model to {save}.")
    if report:
        tell(f"Wrote the report to {report}.")
