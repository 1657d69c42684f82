"""The lab's figures, and a page that explains them."""

import html
import os
from collections.abc import Callable
from pathlib import Path

from ...compute import threads
from ...errors import InputError, suggestion
from ...present.progress import tracked
from ...tables.writing import replacing
from . import credit, curse, discriminants, prediction
from .canvas import Drawing

FIGURES: dict[str, Callable[[], Drawing]] = {
    draw.__name__.replace("_", "-"): draw
    for draw in (
        prediction.mixture_least_squares,
        prediction.mixture_15_neighbours,
        prediction.mixture_1_neighbour,
        prediction.mixture_bayes,
        prediction.error_against_k,
        prediction.mean_against_median,
        curse.edge_length,
        curse.nearest_distance,
        curse.bias_in_dimension,
        curse.variance_in_dimension,
        curse.neighbours_against_least_squares,
        credit.line_against_logistic,
        credit.confounding,
        discriminants.lda_in_one_dimension,
        discriminants.lda_in_two_dimensions,
        credit.errors_against_threshold,
        credit.roc_curve,
        discriminants.lda_against_qda,
        discriminants.learning_curves,
    )
}

_DOTS_PER_INCH = 200  # sharp on a slide
_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>The oddsmith lab</title>
<style>
body {{ font: 1rem/1.5 system-ui, sans-serif; color: #1f2933; background: white;
  max-width: 52rem; margin: 2rem auto; padding: 0 1rem }}
h2 {{ margin-top: 3rem }}
img {{ max-width: 100%; max-height: 30rem }}
</style>
</head>
<body>
<h1>The oddsmith lab</h1>
<p>The data are simulated. Default was simulated by the authors of
<cite>An Introduction to Statistical Learning</cite>.</p>
{sections}
</body>
</html>
"""


def draw(name: str) -> Drawing:
    if name not in FIGURES:
        raise InputError(f'There is no figure "{name}". {suggestion(name, FIGURES)}')
    with threads.threads():
        return FIGURES[name]()


def write(folder: str | os.PathLike[str]) -> Path:
    out = Path(folder).expanduser()
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot make the folder {folder}: {error.strerror}. Give another."
        ) from None
    sections = []
    for number, name in enumerate(tracked(list(FIGURES), "Drawing"), 1):
        title, figure, explanation = draw(name)
        file, heading = f"{number:02}-{name}.png", html.escape(title)
        with replacing(out / file) as partial:
            figure.savefig(partial, format="png", dpi=_DOTS_PER_INCH)
        sections.append(
            f'<h2 id="{name}">{number}. {heading}</h2>\n'
            f'<a href="{file}"><img src="{file}" alt="{heading}"></a>\n'
            f"<p>{html.escape(explanation)}</p>"
        )
    with replacing(out / "index.html") as partial:
        partial.write_text(_PAGE.format(sections="\n".join(sections)), "utf-8")
    return out / "index.html"
