import warnings
from xml.etree import ElementTree

from stylecap.evaluation.rendering import Series, render_chart

SVG_NAMESPACES = {"": "http://www.w3.org/2000/svg"}
POINTS = [(0.0, 0.5), (0.5, 0.4), (1.0, 0.1)]


def test_chart_labels_are_literal_text():
    names = [r"$5 \or $6", "_underscore", "<script>&</script>", "童话"]
    with warnings.catch_warnings(action="error", category=UserWarning):
        chart = render_chart([Series(name, POINTS) for name in names], "λ", "$y^2$")
    elements = ElementTree.fromstring(chart).iterfind(".//text", SVG_NAMESPACES)
    assert {element.text for element in elements} >= {*names, "λ", "$y^2$"}


def test_chart_draws_every_point_and_joins_only_line_series():
    series = [Series("line", POINTS), Series("scatter", POINTS[:2], is_joined=False)]
    root = ElementTree.fromstring(render_chart(series, "x", "y"))
    groups = [root.find(f".//g[@id='series-{index}']", SVG_NAMESPACES) for index in range(2)]
    assert [len(group.findall(".//use", SVG_NAMESPACES)) for group in groups] == [3, 2]
    assert [len(group.findall("path", SVG_NAMESPACES)) for group in groups] == [1, 0]


def test_chart_is_deterministic_inline_svg():
    charts = [render_chart([Series("one point", POINTS[:1])], "x", "y") for _ in range(2)]
    assert charts[0] == charts[1]
    assert charts[0].startswith("<svg ")
