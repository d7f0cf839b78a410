"""Charts in the result of a run. All the programs go through one `sandlot batch`, which keeps this quick."""

import base64
import struct

import pytest

PRELUDE = "import datetime, matplotlib.pyplot as plt, numpy as np, pandas as pd\n"
SEABORN = """import seaborn as sns
df = pd.DataFrame({'k': list('aabbaabb'), 'h': list('uuuuvvvv'), 'x': [1, 2, 3, 4] * 2, 'y': range(1, 9)})
"""
PROGRAMS = {
    "none": "print('no figure')",
    "lifecycle": """
def draw(title):
    plt.plot([1, 2])
    plt.title(title)
draw('shown'); plt.show()
draw('saved and shown'); plt.savefig('a.png'); plt.show()
draw('shown and saved'); plt.show(); plt.savefig('b.png')
draw('saved and closed'); plt.savefig('c.png'); plt.savefig('c.svg'); plt.close()
draw('discarded'); plt.close()
draw('saved and cleared'); plt.savefig('d.png'); plt.clf()
draw('saved and emptied'); plt.savefig('e.png'); plt.cla()
draw('fig.show'); plt.gcf().show()
plt.figure()
plt.figure(); draw('open')
print(plt.imread('b.png').min() < 1)
""",
    "changed": """
figure, axes = plt.subplots()
axes.plot([1]); figure.show(); figure.show(); figure.savefig('a.png'); figure.show()
axes.plot([2]); figure.show()
axes.plot([3]); plt.savefig('a.png')
""",
    "no pyplot": """from matplotlib.figure import Figure
figure = Figure(); figure.subplots().plot([3, 4]); figure.savefig('a.png')
""",
    "failure": "plt.plot([1, 2]); 1 / 0",
    "line": """
plt.plot([1, 2, 3], [4, np.nan, np.inf], label='gappy'); plt.errorbar([1], [5], 1, capsize=2, label='unsure')
plt.axhline(4); plt.title('Speed'); plt.xlabel('Time (s)'); plt.yscale('log'); plt.show()
plt.plot(['lo', 'hi'], [1, 2]); plt.legend(['named late']); plt.show()
plt.plot([1, 2], [3, 4], 'o'); plt.scatter([5], [6], label='dot'); plt.show()
""",
    "dates": """
plt.plot([datetime.date(2024, 1, 1), datetime.date(2024, 2, 1)], [1, 2]); plt.show()
pd.Series([1, 2, 3], pd.date_range('2024-01-01', periods=3, freq='MS')).plot(); plt.show()
pd.Series([1, 2, 3], pd.to_datetime(['2024-01-01', '2024-02-01', '2024-02-03'])).plot(); plt.show()
""",
    "bars": """
table = pd.DataFrame({'u': [1, 2], 'v': [3, 4]}, index=[2020, 2021])
table.plot.bar(); table.plot.barh(); table.plot.bar(stacked=True); plt.show()
for shift, name in ((-0.2, 'u'), (0.2, 'v')):
    plt.bar(np.arange(2) + shift, table[name], 0.4, label=name)
plt.xticks([0, 1], ['2020', '2021']); plt.show()
""",
    "odd bars": """
plt.bar(['p', 'q', 'r'], [-1, np.nan, 2]); plt.plot([1, 2, 3], label='trend'); plt.show()
plt.hist([0, 1, 1, 3], bins=[0, 2, 4], label='n'); plt.show()
plt.hist([[0, 1], [3]], bins=[0, 2, 4], label=['m', 'n']); plt.show()
""",
    "pie": "pd.Series({'a': 1, 'b': 3}).plot.pie(autopct='%d', shadow=True)",
    "boxes": """
table = pd.DataFrame({'u': [1, 2, 3, 4, 50], 'v': [5, 6, 7, 8, 9]})
table.plot.box(); plt.show()
plt.boxplot(table.values, vert=False, notch=True); plt.yticks([1, 2], ['u', 'v']); plt.show()
""",
    "seaborn": SEABORN
    + """
sns.barplot(df, x='k', y='y', hue='h', capsize=0.1); plt.show()
sns.scatterplot(df, x='x', y='y', hue='h'); plt.show()
sns.lineplot(df, x='x', y='y', hue='h'); plt.show()
sns.boxplot(df, x='k', y='y', hue='h'); plt.show()
sns.histplot(df, x='y', hue='h', bins=[0, 4.5, 9]); plt.show()
sns.histplot(df, x='y', bins=[0, 4.5, 9], kde=True); plt.show()
""",
    "composite": """
figure, axes = plt.subplots(2, 2); figure.suptitle('All')
axes[0, 0].plot([1, 2]); axes[0, 1].bar(['a'], [3]); axes[0, 1].set_title('Second'); axes[1, 0].pie([1])
""",
    "unknown": SEABORN
    + """
sns.heatmap([[1, 2], [3, 4]]); plt.title('Heat'); plt.show()
plt.figure().add_subplot(projection='3d').plot([1, 2], [1, 2], [1, 2]); plt.show()
sns.violinplot(df, x='k', y='y'); plt.show()
plt.figure().text(0.5, 0.5, 'words'); plt.show()
""",
    "undrawable": r"plt.plot([1, 2]); plt.title(r'$\nosuchsymbol$'); plt.show(); plt.plot([3, 4])",
    "large": "plt.figure(figsize=(200, 4), dpi=300); plt.plot(np.arange(100_000))",
    "many": "for n in range(52):\n    plt.figure(figsize=(1, 1)).text(0, 0, n); plt.show()",
}


@pytest.fixture(scope="module")
def results(open_sandlot):
    requests = [{"id": name, "code": PRELUDE + code} for name, code in PROGRAMS.items()]
    with open_sandlot() as sandlot:
        return {result["id"]: result for result in sandlot.batch(requests, timeout=300)}


@pytest.fixture
def charts(results):
    def of(name):
        assert results[name]["outcome"] == "ok", results[name]["stderr"]
        return results[name]["charts"]

    return of


def pick(chart, *fields):
    return [tuple(element[field] for field in fields) for element in chart["elements"]]


def picture_size(chart):
    png = base64.b64decode(chart["png"], validate=True)
    assert png.startswith(b"\x89PNG\r\n\x1a\n")
    return struct.unpack(">II", png[16:24])


def test_run_returns_a_chart_and_prints_nothing_for_it(sandlot):
    result = sandlot.run("import matplotlib.pyplot as p; p.bar(['u', 'v'], [2, 7]); p.show()")
    (chart,) = result["charts"]
    assert (chart["type"], pick(chart, "label", "value")) == ("bar", [("u", 2), ("v", 7)])
    assert min(picture_size(chart)) > 300
    assert (result["stdout"], result["stderr"]) == ("", "")


def test_no_figure_no_chart(charts):
    assert charts("none") == []


def test_each_figure_comes_once(charts, results):
    assert [chart["title"] for chart in charts("lifecycle")] == [
        "shown",
        "saved and shown",
        "shown and saved",
        "saved and closed",
        "saved and cleared",
        "saved and emptied",
        "fig.show",
        "open",
    ]
    assert (results["lifecycle"]["stdout"], results["lifecycle"]["stderr"]) == ("True\n", "")


def test_a_figure_comes_again_once_it_has_changed(charts):
    assert [len(chart["elements"]) for chart in charts("changed")] == [1, 2, 3]


def test_figure_made_without_pyplot(charts):
    assert [pick(chart, "points") for chart in charts("no pyplot")] == [[([[0, 3], [1, 4]],)]]


def test_failed_run_keeps_its_chart(results):
    assert (results["failure"]["outcome"], len(results["failure"]["charts"])) == ("error", 1)


def test_line_with_gaps_and_its_axes(charts):
    chart = charts("line")[0]
    assert pick(chart, "label", "points") == [("gappy", [[1, 4], [2, None], [3, None]]), ("unsure", [[1, 5]])]
    fields = ("type", "title", "x_label", "x_unit", "x_scale", "y_label", "y_scale", "truncated")
    assert [chart[field] for field in fields] == [
        "line",
        "Speed",
        "Time (s)",
        "s",
        "linear",
        None,
        "log",
        False,
    ]
    assert 1 in chart["x_ticks"] and len(chart["x_ticks"]) == len(chart["x_tick_labels"])


def test_line_over_categories(charts):
    chart = charts("line")[1]
    assert pick(chart, "label", "points") == [("named late", [["lo", 1], ["hi", 2]])]
    assert (chart["x_scale"], chart["x_ticks"], chart["x_tick_labels"]) == (
        "categorical",
        [0, 1],
        ["lo", "hi"],
    )


def test_scatter(charts):
    chart = charts("line")[2]
    assert chart["type"] == "scatter"
    assert pick(chart, "label", "points") == [("Series 1", [[1, 3], [2, 4]]), ("dot", [[5, 6]])]


@pytest.mark.parametrize("index", range(3), ids=["dates", "regular series", "irregular series"])
def test_dates(charts, index):
    chart = charts("dates")[index]
    assert chart["x_scale"] == "datetime"
    assert chart["elements"][0]["points"][:2] == [["2024-01-01T00:00:00", 1], ["2024-02-01T00:00:00", 2]]
    assert chart["x_ticks"][0].startswith("202")


@pytest.mark.parametrize("index", range(4), ids=["grouped", "horizontal", "stacked", "shifted"])
def test_bars(charts, index):
    bars = pick(charts("bars")[index], "label", "group", "value")
    assert bars == [("2020", "u", 1), ("2021", "u", 2), ("2020", "v", 3), ("2021", "v", 4)]


def test_bars_with_a_gap_and_a_line(charts):
    chart = charts("odd bars")[0]
    assert pick(chart, "label", "value") == [("p", -1), ("q", None), ("r", 2)]
    assert chart["overlays"] == [{"label": "trend", "kind": "line", "points": [["p", 1], ["q", 2], ["r", 3]]}]


def test_histogram(charts):
    bins = pick(charts("odd bars")[1], "label", "group", "start", "end", "value")
    assert bins == [("0 to 2", "n", 0, 2, 3), ("2 to 4", "n", 2, 4, 1)]
    shared = pick(charts("odd bars")[2], "label", "group", "value")
    assert shared == [("0 to 2", "m", 2), ("2 to 4", "m", 0), ("0 to 2", "n", 0), ("2 to 4", "n", 1)]


def test_pie(charts):
    (chart,) = charts("pie")
    assert (chart["type"], pick(chart, "label", "angle", "radius")) == ("pie", [("a", 90, 1), ("b", 270, 1)])


@pytest.mark.parametrize("index", range(2), ids=["vertical", "horizontal"])
def test_boxes(charts, index):
    chart = charts("boxes")[index]
    boxes = pick(chart, "label", "min", "first_quartile", "median", "third_quartile", "max", "outliers")
    assert (chart["type"], boxes) == (
        "box_and_whisker",
        [("u", 1, 2, 3, 4, 4, [50]), ("v", 5, 6, 7, 8, 9, [])],
    )


def test_seaborn_hues_are_named(charts):
    bar, scatter, line, box, histogram, smoothed = charts("seaborn")
    middles = [("a", "u", 1.5), ("a", "v", 5.5), ("b", "u", 3.5), ("b", "v", 7.5)]
    assert (sorted(pick(bar, "label", "group", "value")), bar["overlays"]) == (middles, [])
    assert sorted(pick(box, "label", "group", "median")) == middles
    series = [("u", [[x, x] for x in (1, 2, 3, 4)]), ("v", [[x, x + 4] for x in (1, 2, 3, 4)])]
    assert (scatter["type"], pick(scatter, "label", "points")) == ("scatter", series)
    assert (line["type"], pick(line, "label", "points")) == ("line", series)
    counts = [("u", 0, 4), ("u", 4.5, 0), ("v", 0, 0), ("v", 4.5, 4)]
    assert sorted(pick(histogram, "group", "start", "value")) == counts
    assert (pick(smoothed, "label", "value"), len(smoothed["overlays"])) == (
        [("0 to 4.5", 4), ("4.5 to 9", 4)],
        1,
    )


def test_several_plots_in_one_figure(charts):
    (chart,) = charts("composite")
    assert (chart["type"], chart["title"]) == ("composite", "All")
    assert pick(chart, "type", "title") == [("line", None), ("bar", "Second"), ("pie", None)]
    assert pick(chart["elements"][1], "label", "value") == [("a", 3)]


def test_unreadable_figures_keep_their_picture(charts):
    assert [(chart["type"], chart["elements"]) for chart in charts("unknown")] == [("unknown", [])] * 4
    assert charts("unknown")[0]["title"] == "Heat"
    assert all(min(picture_size(chart)) > 10 for chart in charts("unknown"))


def test_undrawable_figure_is_reported_and_the_run_goes_on(charts, results):
    assert [pick(chart, "points") for chart in charts("undrawable")] == [[([[0, 3], [1, 4]],)]]
    assert "nosuchsymbol" in results["undrawable"]["stderr"]


def test_large_chart_is_bounded(charts):
    (chart,) = charts("large")
    points = chart["elements"][0]["points"]
    assert (chart["truncated"], len(points), points[0], points[-1]) == (
        True,
        10_000,
        [0, 0],
        [99_999, 99_999],
    )
    assert max(picture_size(chart)) <= 2000


def test_number_of_charts_is_bounded(charts, results):
    assert len(charts("many")) == 50
    assert "first 50 charts" in results["many"]["stderr"]


@pytest.mark.parametrize(
    ("flags", "shown", "kept"),
    [((), "show()", 31), ((), "figure()", 31), (("--disk", "8M"), "show()", 7)],
    ids=["before-the-error", "after-the-error", "small-disk"],
)
def test_charts_that_do_not_fit_are_left_out_with_a_notice_and_the_error_stays(sandlot, flags, shown, kept):
    """Eight charts fill 8 MiB but for a few bytes. Real pictures of that size are slow to draw."""
    code = f"""
import matplotlib.pyplot as plt, _sandlot.charts
_sandlot.charts.describe = lambda figure: {{"png": "A" * (2**20 - 50)}}
for _ in range(34):
    plt.gcf().text(0, 0, "x")
    plt.{shown}
raise ModuleNotFoundError("x" * 1000, name="tkinter")
"""
    result = sandlot.run(code, *flags)
    assert result["error"]["name"] == "ModuleNotFoundError"
    assert len(result["charts"]) == kept
    assert "Charts past 32 MiB in all" in result["notice"]
