"""Rendering for reports: SVG charts, HTML templates and inline thumbnails."""

import base64
import io
import warnings
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup

from stylecap.data.images import ImageInput, load_thumbnail
from stylecap.io.environment import override_environment
from stylecap.io.paths import get_optional_cache_directory

THUMBNAIL_SIZE, THUMBNAIL_JPEG_QUALITY = 480, 80
CHART_STYLE = {
    "figure.figsize": (5.6, 4.0),
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "lines.markersize": 5,
    "svg.fonttype": "none",  # write <text> elements instead of glyph outlines
    "svg.hashsalt": "stylecap",  # deterministic element ids
    "text.parse_math": False,  # a "$" in a user's label is not mathtext
}

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("stylecap.evaluation"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


class Series(NamedTuple):
    """The (x, y) `points` under one legend entry: a line if `is_joined`, else a scatter plot."""

    name: str
    points: Sequence[tuple[float, float]]
    is_joined: bool = True


def render_chart(series: Sequence[Series], x: str, y: str) -> Markup:
    """Plot `series` on axes labeled `x` and `y`, and return an `<svg>` element.

    The result can be inlined in HTML or saved as a file. The group of the series at each index has
    the id `series-INDEX`.
    """
    # matplotlib is slow to import, and its cache directory must be selected first.
    _import_matplotlib()
    from matplotlib import style
    from matplotlib.figure import Figure

    with style.context(["default", CHART_STYLE]), warnings.catch_warnings():
        # The viewer supplies the fonts. matplotlib uses its own only to measure the text.
        warnings.filterwarnings("ignore", r"Glyph \d+ .*missing from|Matplotlib currently does not")
        figure = Figure()
        axes = figure.subplots()
        for index, (_, points, is_joined) in enumerate(series):
            axes.plot(
                [point[0] for point in points],
                [point[1] for point in points],
                "o-" if is_joined else "o",
                alpha=1 if is_joined else 0.6,
                gid=f"series-{index}",
            )
        axes.set(xlabel=x, ylabel=y)
        # Labels are explicit because an automatic legend omits those that start with "_".
        labels = [name for name, _, _ in series]
        axes.legend(list(axes.lines), labels, loc="upper left", bbox_to_anchor=(1, 1))
        omitted_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        metadata = {"Title": f"{y} against {x}", **omitted_metadata}
        buffer = io.StringIO()
        figure.savefig(buffer, format="svg", bbox_inches="tight", metadata=metadata)
    _, _, after_tag_name = buffer.getvalue().partition("<svg")  # drops the XML prolog
    return Markup(f'<svg role="img"{after_tag_name}')


def render_template(template_name: str, **values: Any) -> Markup:
    """Render the file `template_name` in `templates/`, escaping the strings in `values`."""
    return Markup(_TEMPLATES.get_template(template_name).render(values))


def encode_data_uri(image: ImageInput, max_size: int = THUMBNAIL_SIZE) -> str:
    """Return `image` as a JPEG data URI, with its longer side at most `max_size` pixels."""
    buffer = io.BytesIO()
    load_thumbnail(image, max_size).save(buffer, "JPEG", quality=THUMBNAIL_JPEG_QUALITY)
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"


@cache
def _import_matplotlib() -> None:
    """Import matplotlib, which writes a font cache, with that cache in stylecap's directory."""
    with override_environment(MPLCONFIGDIR=str(get_optional_cache_directory() / "matplotlib")):
        import_module("matplotlib.figure")
        import_module("matplotlib.style")
