from html.parser import HTMLParser

import pytest

from mpcnode.report.page import render_report

EVIL = '"><script>alert(1)</script>\x1b[2J'
REPORT = {
    "job": "woe-iv",
    "party": "bank",
    "peer": "shop",
    "options": {"min_bucket": 50},
    "rows": 1234,
    "peer_rows": 5,
    "bytes_sent": 2_500_000,
    "bytes_received": 900,
    "rounds": 12,
    "stages": {},
    "learned": ["bank learns one thing."],
    "peer_learned": ["shop learns another."],
    "notices": [],
}


class Page(HTMLParser):
    def __init__(self, **fields):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(render_report(REPORT | fields))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def shapes(self, kind, *measures):
        return [[float(found[name]) for name in measures] for tag, found in self.tags if tag == kind]


def chart(kind, labels, values, marker=None):
    return [{"title": EVIL, "kind": kind, "labels": labels, "values": values, "marker": marker}]


def test_the_page_says_what_was_revealed_and_sent():
    text = Page(stages={"Counting": 1.5}).text
    for expected in ("bank learns one thing.", "shop learns another.", "1,234", "2.5 MB", "Counting"):
        assert expected in text


def test_all_text_is_inert_and_nothing_is_fetched():
    page = Page(
        **dict.fromkeys(["name", "job", "party", "peer", EVIL], EVIL),
        **{key: [EVIL] for key in ("learned", "peer_learned", "notices")},
        options={EVIL: {EVIL: EVIL}},
        stages={EVIL: 1},
        charts=chart("bars", [EVIL], [1]) + chart("histogram", [EVIL], [1]),
    )
    assert "<script>" in page.text and "\x1b" not in page.text
    assert not [tag for tag, found in page.tags if tag == "script" or {"src", "href"} & set(found)]


def test_negative_bars_go_left_of_the_axis():
    page = Page(charts=chart("bars", ["a", "b"], [-1, 2]))
    (left, short), (right, long) = page.shapes("rect", "x", "width")
    assert [left + short, right, long] == pytest.approx(
        [*page.shapes("line", "x1")[0] * 2, 2 * short], abs=0.2
    )


def test_a_histogram_marker_stands_on_the_scale_of_the_labels():
    page = Page(charts=chart("histogram", ["0.5", "0.6", "0.7"], [1, 0, 4], marker=0.65))
    start, width = page.shapes("rect", "x", "width")[1]
    assert page.shapes("line", "x1")[-1][0] == pytest.approx(start + width / 2, abs=0.2)


@pytest.mark.parametrize("kind", ["bars", "histogram"])
@pytest.mark.parametrize("values", [[], [0], [float("nan"), 0]])
def test_charts_of_nothing(kind, values):
    page = Page(charts=chart(kind, list(range(len(values))), values, marker=0))
    assert len(page.shapes("rect", "x")) == len(values)


def test_the_page_leads_with_the_result():
    fields = {"auc": 0.78, "lift": 0.02, "lift_interval": [0.001, 0.04], "options": {"baseline": "bank"}}
    text = Page(**fields, charts=chart("bars", ["a bar"], [1])).text
    expected = (
        "0.780",
        "+0.020",
        "over bank alone; 95% interval 0.001 to 0.040",
        "a bar",
        "one thing",
        "2.5 MB",
    )
    assert sorted(expected, key=text.index) == list(expected)


def test_charts_of_a_group_share_a_scale_and_errors_are_drawn_on_it():
    first, second = (chart("bars", ["x" * n], [n])[0] | {"group": "g", "legend": ["riskier"]} for n in (1, 4))
    page = Page(charts=[first | {"errors": [0.5]}, second])
    (start, short), (same, long) = page.shapes("rect", "x", "width")
    assert [same, long] == pytest.approx([start, 4 * short], abs=0.3) and "riskier" in page.text
    assert page.shapes("line", "x1", "x2")[0] == pytest.approx(
        [start + short / 2, start + 1.5 * short], abs=0.2
    )


def test_tables_and_lines_are_shown_and_inert():
    series = [{"name": EVIL, "x": [0, 1], "y": [0, 1]}]
    page = Page(
        tables=[{"title": EVIL, "columns": [EVIL, "sum"], "rows": [[EVIL, 1234567.25], [None, None]] * 150}],
        charts=[{"title": "ROC", "kind": "lines", "axes": [EVIL] * 2, "series": series, "diagonal": EVIL}],
    )
    tags = [tag for tag, _ in page.tags]
    assert "script" not in tags and tags.count("polyline") == 1 and tags.count("tr") == 201
    assert "1234567.25" in page.text and "first 200 of 300" in page.text


def test_a_contributors_page():
    report = {key: REPORT[key] for key in ("job", "party", "options", "rows", "learned", "notices")}
    page = render_report(
        report | {"rows_by_party": {"shop": 5, "bank": 7}, "computing_parties": ["hub", "shop"]}
    )
    assert "of a run with shop, hub." in page
