import html
import json
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import polars as pl
import pytest
from sklearn.tree import DecisionTreeClassifier

import oddsmith as od
from oddsmith.present import page as pages
from oddsmith.workflow import evidence

CREDIT = "default ~ balance + income + student", "example:default"
MARKUP = "</svg><script>alert(1)</script>{{7*7}}"


class Page(HTMLParser):
    """A report's tags, and its words by section."""

    def __init__(self, path):
        super().__init__()
        self.source = path.read_text("utf-8")
        self.tags, self.attributes, self.parts = set(), [], [""]
        self.feed(self.source)
        self.parts = [" ".join(part.split()) for part in self.parts]
        self.text, self.lead = " ".join(self.parts), self.parts[1]
        self.plots = [value for name, value in self.attributes if name == "aria-label"]
        self.command = html.unescape(re.search("<pre>(.*)</pre>", self.source, re.S)[1])

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes
        self.parts += [""] * (tag == "section")

    def handle_data(self, data):
        self.parts[-1] += f" {data}"


@pytest.fixture
def report(tmp_path):
    def write(result, **options):
        result.report(tmp_path / "report.html", **options)
        return Page(tmp_path / "report.html")

    return write


@pytest.fixture
def words(report, monkeypatch):
    """A report without its plots, which take most of the time."""
    monkeypatch.setattr(pages, "picture", lambda *parts: pages.Picture(*parts[:2], ""))
    return report


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    x, z, noise, error = rng.normal(size=(4, 400))
    group = rng.choice(["north", "south"], 400)
    amount = 3 * x - z + 2 * x * (group == "south") + error
    return pl.DataFrame(
        {
            **{"x": x, "z": z, "noise": noise, "group": group, "amount": amount},
            "sick": np.where(2 * x + z + rng.logistic(size=400) > 1, "yes", "no"),
            "kind": np.array(list("abc"))[np.digitize(x + error / 2, [-0.5, 0.5])],
            "split": x > 0,
            "stake": rng.uniform(1, 9, 400),
        }
    )


@pytest.fixture(scope="module")
def awkward(table, tmp_path_factory):
    """Japanese, markup and very long names, in every place that a user can fill."""
    labels = {"a": "細菌感染症（重症）", "b": MARKUP, "c": "_" + "long" * 30}
    names = {"kind": "診断<b>", "x": "白血球数 $1$ <img src=x>", "z": "wide" * 30}
    folder = tmp_path_factory.mktemp("awkward")
    data = folder / "患者 &amp; co.csv"
    table.with_columns(pl.col("kind").replace(labels)).rename(names).write_csv(data)
    formula = "`{kind}` ~ `{x}` + {z}".format(**names)
    result = od.compare(formula, data, {"<i>one": "lda", "two": "qda"}, folds=3)
    result.report(folder / "report.html", title="<u>報告書")
    return Page(folder / "report.html")


def test_the_command_line_writes_the_whole_story(oddsmith, tmp_path):
    options = "--cost", "Yes=4", "--method", "logistic,lda", "--report", "r.html"
    done = oddsmith("compare", *CREDIT[::-1], *options, "--json")
    assert "Wrote the report to r.html." in done.stderr
    losses = {row["method"]: row["loss"] for row in json.loads(done.stdout)["table"]}
    page = Page(tmp_path / "r.html")
    assert page.lead.startswith("Use logistic regression: it cuts the expected cost by")
    assert 'Decide "Yes" when P(Yes) > 0.2' in page.lead
    assert 'always deciding "No" 133.2' in page.lead
    saved = float(re.search(r"saved per 1,000 rows(?: \(.*?\))? (\S+)", page.lead)[1])
    assert saved == pytest.approx(1000 * (losses["constant"] - losses["logistic"]))
    assert re.findall("<h2>(.*)</h2>", page.source)[1:] == [
        "How the methods compare",
        "The decision rule",
        "How well it predicts",
        "What drives the prediction",
        "Technical details",
        "To reproduce this report",
    ]
    assert len(page.plots) == 7
    for sentence in (
        'Each extra 100 of "balance" goes with 77% higher odds of "Yes"',
        'Each extra 10,000 of "income" has no clear effect',
        '"student" being "Yes" rather than "No" goes with 48% lower odds',
        'Taken alone, "student" points the other way',
    ):
        assert sentence in page.text
    assert page.command == (
        f"oddsmith compare example:default '{CREDIT[0]}' {' '.join(options)} --json"
    )


def test_fit_has_a_report_and_guards_its_input(oddsmith, table, tmp_path):
    table.write_csv(tmp_path / "d.csv")
    refused = oddsmith("fit", "d.csv", "amount ~ x", "--report", "d.csv")
    assert refused.returncode == 2
    assert "would overwrite" in refused.stderr
    assert oddsmith("fit", "d.csv", "amount ~ x", "--report", "r.html").returncode == 0
    assert Page(tmp_path / "r.html").plots == ["Errors", "Effects"]


def test_the_python_call_reproduces_the_page(words, table, tmp_path, monkeypatch):
    methods = {"near": ("knn", {"k": np.int64(9)}), "lda": "lda"}
    page = words(od.compare("sick ~ x", table, methods, loss={"yes": 3}, test=table))
    assert str(table["x"][0])[:6] not in page.source
    assert str(tmp_path) not in page.source
    monkeypatch.chdir(tmp_path)
    (tmp_path / "report.html").unlink()
    exec(page.command, {"data": table, "test_data": table})
    assert Page(tmp_path / "report.html").source == page.source


def test_plots_repeat_byte_for_byte(report, table):
    model = od.fit("amount ~ x", table)
    assert report(model).source == report(model).source


def test_the_recommended_model_reports_its_comparison(words, table):
    result = od.compare("sick ~ x", table, ["lda", "qda"], time="stake", folds=3)
    assert words(result.best).source == words(result).source


def test_it_says_when_nothing_beats_the_constant(words, table):
    # The tree is perfect on its own rows, so only cross-validation shows it up.
    tree = od.fit("sick ~ noise", table, DecisionTreeClassifier(random_state=0))
    for result in (od.compare("sick ~ noise", table, ["logistic", "qda"]), tree):
        page = words(result)
        assert page.lead.startswith('Nothing here clearly beats always deciding "no"')
        assert "saved" not in page.lead
    assert "method=DecisionTreeClassifier(random_state=0)" in page.command


def test_the_stock_market_cannot_be_predicted(words, shared):
    data = shared / "reference/data/smarket.csv"
    page = words(od.compare("Direction ~ Lag1 + Lag2", data))
    assert page.lead.startswith('Nothing here clearly beats always deciding "Up"')


REFER = {"yes": {"no": 4, "refer": 1}, "no": {"yes": 4, "refer": 1}}
BY_ROW = {"yes": {"lend": "stake", "stop": 0}, "no": {"lend": "-stake", "stop": 0}}


@pytest.mark.parametrize(
    ("formula", "options", "says", "plot"),
    [
        ("kind ~ x + z", {"method": "lda"}, "no intervals", "How far apart"),
        ("kind ~ x", {"method": "qda"}, "It is wrong in", "ROC"),
        ("sick ~ x + group", {"method": "naive-bayes"}, "Use naive Bayes", "Choosing"),
        ("sick ~ x", {"method": "indicator"}, 'fitted share of "yes"', "Choosing"),
        ("amount ~ x", {"method": "knn"}, "off by", "How many neighbours"),
        ("amount ~ x", {"loss": "absolute"}, 'in the median "amount"', "Errors"),
        ("sick ~ x", {"loss": REFER}, r'divide as .* "refer" \d', "probabilities"),
        ("sick ~ x + z", {"loss": BY_ROW}, "A negative cost is a gain", "Where each"),
    ],
)
def test_every_method_and_loss(report, table, formula, options, says, plot):
    page = report(od.fit(formula, table, **options))
    assert page.lead.startswith("Use ")
    assert re.search(says, page.text)
    assert any(plot in title for title in page.plots)


@pytest.mark.filterwarnings("ignore::oddsmith.OddsmithWarning")
@pytest.mark.parametrize(
    ("formula", "options", "says"),
    [
        ("amount ~ x * group", {}, 'holds only where "group" is "north"'),
        ("amount ~ x * group", {}, 'clear evidence that the effect of "x" depends on'),
        ("amount ~ x * noise", {}, "but that cannot be told from chance"),
        ("amount ~ x + I(x^2)", {}, '"x" enters through several coefficients'),
        ("amount ~ 0 + group", {}, "has a starting level of its own"),
        ("amount ~ x + z + I(0 * noise)", {}, "no effect of its own"),
        ("amount ~ x * group + z", {}, r"fall of [\d.]+ [^-]*? interval 0\.\d+ to 1\."),
        ("amount ~ x", {"method": "quantile", "quantile": 0.9}, "below in 90.0%"),
        ("sick ~ x", {"ridge": 5}, "A ridge penalty has pulled"),
        ("sick ~ x", {"positive": "no"}, 'of "x" goes with .*? lower odds of "no"'),
        ("sick ~ x", {"prior": {"yes": 0.2, "no": 0.8}}, 'deciding "no" 200 '),
        ("sick ~ noise", {"sensitivity": 0.999}, "At the threshold asked for"),
        ("sick ~ x", {"sensitivity": 0.9}, '% against always deciding "yes"'),
        ("kind ~ x", {}, 'higher odds of "c" against "a"'),
        ("split ~ x", {}, 'Firth\'s estimates.*profile.*of "x" goes with'),
        ("I(x > 3.06) ~ z", {}, "learned from, which flatters.*could not be tested"),
    ],
)
def test_wording(words, table, formula, options, says):
    assert re.search(says, words(od.fit(formula, table, **options)).text)


def test_a_loaded_model_reports_what_it_can(report, tmp_path):
    od.fit(*CREDIT, loss={"Yes": 4}).save(tmp_path / "m")
    page = report(od.load(tmp_path / "m"))
    assert page.lead.startswith("A decision rule by logistic regression")
    assert re.search("It finds .* of the .*which flatters it", page.lead)
    assert page.plots == ["Effects"]
    assert 'Each extra 100 of "balance"' in page.text
    assert "od.load(" in page.command


def test_saving_a_model_cannot_reverse_the_verdict(words, tmp_path):
    # Eight sites, of which six follow x: strong by the row, and weak by the site.
    site = np.repeat(np.arange(8), 100)
    x = np.random.default_rng(0).normal(size=800)
    data = pl.DataFrame({"y": (x > 0) == (site < 6), "x": x, "site": site})
    result = od.compare("y ~ x", data, ["logistic"], group="site", folds=8)
    assert words(result).lead.startswith("Nothing here clearly beats")
    result.best.save(tmp_path / "m")
    lead = words(od.load(tmp_path / "m")).lead
    assert "does not say whether to use it" in lead
    assert not re.search("Use |cuts|saved|interval|flatters", lead)


@pytest.mark.parametrize(
    ("right", "reversals"),
    [
        ("x + I(x**2)", []),
        ("x + I(x > 3)", []),
        ("z + x + I(x**2)", [("z", "x")]),
    ],
)
def test_a_reversal_is_told_only_between_columns(words, right, reversals):
    rng = np.random.default_rng(0)
    x, (a, b) = rng.uniform(1, 5, 500), rng.normal(size=(2, 500))
    y = -8 * x + x**2 / 2 + (x > 3) + (x + a) / 2 + b / 5
    page = words(od.fit(f"y ~ {right}", pl.DataFrame({"y": y, "x": x, "z": x + a})))
    assert (
        re.findall('Taken alone, "(.*?)".*?goes with "(.*?)"', page.text) == reversals
    )


def test_the_confusion_matrix_is_shown_once(words, table):
    assert words(od.fit("sick ~ x", table)).text.count("truly yes") == 1


def test_many_rows_make_a_small_page(report, monkeypatch):
    monkeypatch.setattr(evidence, "MOST_ROWS", 20_000)
    x, z, error = np.random.default_rng(0).normal(size=(3, 100_000))
    data = pl.DataFrame({"y": x + z + error > 0, "x": x, "z": z})
    page = report(od.fit("y ~ x + z", data))
    assert "a random 20,000 of the 100,000 rows" in page.lead
    assert len(page.source) < 250_000
    assert page.source.count("<use") < 700  # the dots of one sample, and the ticks


def test_many_classes_are_cut_short_and_it_says_so(words):
    k = np.arange(1400) % 70
    data = pl.DataFrame({"y": k, "x": k + np.random.default_rng(0).normal(size=1400)})
    page = words(od.fit("C(y) ~ x", data, "lda"))
    assert "Only the first 60 of 70 rows and 16 of 70 columns are shown." in page.text


def test_bad_paths_and_failures_leave_files_alone(words, table, tmp_path, monkeypatch):
    model = od.fit("amount ~ x", table)
    with pytest.raises(od.InputError, match=r"End the name in \.html"):
        model.report(tmp_path / "r.pdf")
    with pytest.raises(od.InputError, match="Cannot write"):
        model.report(tmp_path / "absent/r.html")
    before = words(model).source
    monkeypatch.setattr(pages, "render", lambda page: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        words(model)
    assert [path.read_text("utf-8") for path in tmp_path.iterdir()] == [before]


def test_users_text_stays_text_and_nothing_is_fetched(awkward):
    assert not awkward.tags & {"script", "img", "b", "i", "u", "link", "a", "image"}
    for text in (MARKUP, "診断<b>", "<i>one", "<u>報告書", "患者 &amp; co.csv"):
        assert text in awkward.text
    assert re.search("<text[^>]*>細菌感染症（重症）</text>", awkward.source)
    links = [v for name, v in awkward.attributes if name.endswith(("href", "src"))]
    links += re.findall(r"url\((.*?)\)", awkward.source)
    ids = [value for name, value in awkward.attributes if name == "id"]
    assert len(ids) == len(set(ids))
    assert links
    assert set(links) <= {f"#{name}" for name in ids}
    assert "://" not in awkward.source


# The report has no script, so a page around it does the measuring.
MEASURE = """<meta charset="utf-8"><body>%s<script>
function measure({contentWindow: frame}) {
  const all = name => [...frame.document.querySelectorAll(name)];
  const box = element => element.getBoundingClientRect();
  const cut = text => {
    const own = box(text), plot = box(text.closest("svg"));
    return own.left < plot.left - 4 || own.right > plot.right + 4;
  };
  const size = text =>
    parseFloat(frame.getComputedStyle(text).fontSize)
    * text.closest("svg").getScreenCTM().a;
  return {
    overflow: frame.document.documentElement.scrollWidth - frame.innerWidth,
    fetched: frame.performance.getEntriesByType("resource").length,
    plots: all("svg").map(plot => box(plot).width),
    cut: all("svg text").filter(cut).map(text => text.textContent),
    smallest: Math.min(...all("svg text").map(size)),
  };
}
onload = () => {
  const found = [...document.querySelectorAll("iframe")].map(measure);
  document.body.textContent = JSON.stringify(found);
};
</script>"""


def test_layout_in_a_browser(awkward, tmp_path):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        if os.environ.get("ODDSMITH_REQUIRE_SHARED"):
            pytest.fail("chromium is not on PATH")
        pytest.skip("needs chromium")
    frames = "".join(
        f'<iframe width="{width}" srcdoc="{html.escape(awkward.source)}"></iframe>'
        for width in (1280, 375)
    )
    (tmp_path / "frames.html").write_text(MEASURE % frames, "utf-8")
    off = "gpu", "quic", "background-networking", "component-update", "sync"
    flags = ["--headless", "--no-first-run", "--hide-scrollbars", "--dump-dom"]
    flags += [f"--user-data-dir={tmp_path / 'profile'}"]
    flags += [f"--disable-{name}" for name in off]
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # it will not start otherwise
        flags.append("--no-sandbox")
    command = [chromium, *flags, (tmp_path / "frames.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120)
    found = re.search("<body>(.*)</body>", dom.stdout)
    assert found, dom.stderr
    desktop, phone = json.loads(html.unescape(found[1]))
    for view in (desktop, phone):
        assert view["overflow"] <= 0
        assert view["fetched"] == 0
        assert len(view["plots"]) == len(awkward.plots) >= 5
        assert min(view["plots"]) > 320
        assert view["cut"] == []
        assert view["smallest"] > 8.5  # pixels
