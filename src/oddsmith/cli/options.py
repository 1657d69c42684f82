"""The arguments and options that commands share, and their conversion."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..errors import InputError, suggestion

_NOT_KEYWORDS = ("data", "formula", "method", "save", "report", "as_json", "scheduler")

Data = Annotated[
    str,
    Argument(
        metavar="DATA", help="A file, a glob, - for standard input, or example:default."
    ),
]
Formula = Annotated[
    str, Argument(metavar="FORMULA", help='Such as "default ~ balance + student".')
]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A file that --save wrote.")]

Cost = Annotated[
    list[str] | None,
    Option(metavar="CLASS=COST", help="The cost of missing a class; others cost 1."),
]
Loss = Annotated[
    str | None,
    Option(
        metavar="FILE",
        help="Costs by true class (rows) and action (columns); for numbers, squared "
        "or absolute.",
    ),
]
Prior = Annotated[
    list[str] | None,
    Option(metavar="CLASS=SHARE", help="A class's share of the population."),
]
Positive = Annotated[
    str | None,
    Option(
        metavar="CLASS", help="The positive class; by default the last in sorted order."
    ),
]
Weights = Annotated[str | None, Option(metavar="COLUMN", help="Row weights.")]
Offset = Annotated[
    str | None, Option(metavar="COLUMN", help="A term whose coefficient is fixed at 1.")
]
Threshold = Annotated[
    float | None,
    Option(metavar="P", help="Decide by this threshold, not by the costs."),
]
Sensitivity = Annotated[
    float | None,
    Option(metavar="SHARE", help="Set the threshold to reach this sensitivity."),
]
Specificity = Annotated[
    float | None,
    Option(metavar="SHARE", help="Set the threshold to reach this specificity."),
]
K = Annotated[
    int | None,
    Option(
        "--k",
        "-k",
        metavar="K",
        help="Neighbours for knn; by default chosen by leave-one-out.",
    ),
]
Standardize = Annotated[
    bool | None,
    Option(
        help="Whether knn standardises the columns; by default it does.",
        show_default=False,
    ),
]
MethodOption = Annotated[
    list[str] | None,
    Option(
        "--option",
        metavar="NAME=VALUE",
        help="A method's own option, such as ridge=1 or shrinkage=auto.",
    ),
]
Save = Annotated[
    Path | None, Option(metavar="MODEL", help="Save the model to this file.")
]
Report = Annotated[
    Path | None, Option(metavar="FILE", help="Write a report, as one HTML file.")
]
Json = Annotated[bool, Option("--json", help="Print JSON, for programs.")]
Scheduler = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Have this Dask cluster's workers read the files."),
]
Sheet = Annotated[
    str | None, Option(metavar="NAME", help="The sheet of a workbook to read.")
]
Read = Annotated[
    list[str] | None,
    Option(
        "--read",
        metavar="NAME=VALUE",
        help="Override how a file is read, such as separator=; or decimal=,.",
    ),
]


def pairs(flag: str, given: list[str] | None, example: str) -> dict[str, str] | None:
    """Repeated NAME=VALUE options as a dict. The name may itself hold an = sign."""
    found: dict[str, str] = {}
    for item in given or ():
        name, sign, value = (part.strip() for part in item.rpartition("="))
        if not (name and sign and value):
            raise InputError(
                f'Cannot read "{flag} {item}". Write it as "{flag} {example}".'
            )
        if found.setdefault(name, value) != value:
            raise InputError(f'{flag} gives "{name}" twice. Keep one.')
    return found or None


def literal(value: str) -> Any:
    """A number or a truth value where the text is one, and else the text."""
    if value.lower() in ("true", "false"):
        return value.lower() == "true"
    for kind in (int, float):
        try:
            return kind(value)
        except ValueError:
            continue
    return value


def keywords(parameters: dict[str, Any]) -> dict[str, Any]:
    """A command's options as keyword arguments of `od.fit` or `od.compare`."""
    found = {
        name: value for name, value in parameters.items() if name not in _NOT_KEYWORDS
    }
    found["loss"] = chosen_loss(found.pop("cost"), found["loss"])
    shares = pairs("--prior", found["prior"], "Yes=0.03")
    found["prior"] = shares and {name: literal(share) for name, share in shares.items()}
    if "folds" in found:
        found["folds"] = literal(found["folds"])
    found["read"] = read_options(found["read"], found.pop("sheet", None))
    own = method_options(found.pop("option"))
    return found | own


def chosen_loss(cost: list[str] | None, loss: str | None) -> Any:
    if cost and loss:
        raise InputError("Give either --loss or --cost, not both.")
    return pairs("--cost", cost, "Yes=4") or loss


def method_options(given: list[str] | None, *also: str) -> dict[str, Any]:
    """From --option. Any name but a method's own would collide with an argument."""
    from ..workflow.catalogue import METHODS

    known = sorted({*also, *(name for m in METHODS.values() for name in m.options)})
    own = pairs("--option", given, "ridge=1") or {}
    found = {name.replace("-", "_"): literal(value) for name, value in own.items()}
    for name in found:
        if name not in known:
            raise InputError(
                f'The methods have no option "{name}". {suggestion(name, known)}'
            )
    return found


def method_names(given: list[str] | None) -> list[str] | None:
    """From --method, which may be repeated or hold commas."""
    return [name.strip() for names in given or () for name in names.split(",")] or None


def check_outputs(
    inputs: list[Any], output: Path | None, report: Path | None = None
) -> None:
    """Before any long work: the names will do, and no input would be overwritten."""
    from ..tables.sources import as_path, expand

    if not (output or report):
        return
    files = (file for name in inputs if name for file in expand(str(name)))
    taken = {as_path(file).resolve() for file in files}
    for path in filter(None, (output, report)):
        if path.resolve() in taken:
            raise InputError(
                f"Writing {path} would overwrite another file of this command. Choose "
                "another name."
            )
        if not path.parent.is_dir() or path.is_dir():
            raise InputError(
                f"Cannot write {path}: give a file's name, in a folder that exists."
            )
        taken.add(path.resolve())
    if report:
        from ..workflow.report import check_name

        check_name(report)


def read_options(given: list[str] | None, sheet: str | None) -> Any:
    from ..tables.table import ReadOptions

    return ReadOptions.parse([*(given or ()), *([f"sheet={sheet}"] if sheet else ())])
