"""The report: one HTML page that needs no other file, and its figures as files."""

import base64
import io
import os
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from ratesweep.analysis.complexity.table import chosen_level
from ratesweep.analysis.measures.summary import statistics
from ratesweep.analysis.report import contents
from ratesweep.analysis.report.figures import gallery
from ratesweep.analysis.report.figures.view import View
from ratesweep.tasks.errors import InputError, unknown

# Without dates, the same results give the same bytes.
_METADATA: dict[str, dict[str, Any]] = {
    "pdf": {"CreationDate": None},
    "png": {},
    "svg": {"Date": None, "Creator": None, "Format": None, "Type": None},
}
_SETTINGS: dict[Any, Any] = {
    "font.size": 10,
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "svg.fonttype": "none",
    "svg.hashsalt": "ratesweep",
    "svg.image_inline": True,
    "text.usetex": False,
}


def write(
    results: xr.Dataset,
    path: str | os.PathLike[str],
    level: float | None,
    metric: str | None,
    mean: bool,
    drop_failures: bool,
    limits: Mapping[str, float] | None,
    figures: str | os.PathLike[str] | None,
    figure_format: str,
) -> list[Path]:
    """Write the page and its figures, as `analysis.report` describes."""
    if figure_format not in ("pdf", "png"):
        raise unknown("figure format", figure_format, ["pdf", "png"])
    page, folder = _destinations(path, figures)
    cells = statistics(results, metric, drop_failures, level)
    view = View(cells, chosen_level(cells, level, mean))
    facts = contents.of(results, view, limits)
    files: dict[Path, bytes] = {}
    sections = []
    with matplotlib.rc_context(_SETTINGS):
        for section in gallery.sections(view):
            images = []
            for number, (title, figure) in enumerate(section.panels, 1):
                box = _extent(figure)
                name = _file_name(section.name, number, title, figure_format) if folder else ""
                if folder:
                    files[folder / name] = _encoded(figure, box, figure_format)
                images.append({"title": title, "file": name, "data": _embedded(figure, box)})
            sections.append({**vars(section), "panels": images})
    text = _template().render(**facts, sections=sections)
    files = {page: text.encode(errors="backslashreplace"), **files}
    if folder:
        with _writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
    for file, data in files.items():
        with _writing(file):
            file.write_bytes(data)
    return list(files)


def _destinations(
    path: str | os.PathLike[str], figures: str | os.PathLike[str] | None
) -> tuple[Path, Path | None]:
    """Checked before the store is read, which may take a while."""
    page, folder = _outside_stores(path), None if figures is None else _outside_stores(figures)
    if folder and folder.exists() and not folder.is_dir():
        raise InputError(f"Cannot write the figures to {folder}: it is not a directory.")
    if page.is_dir() or os.fspath(path).endswith(os.sep) or page == folder:
        raise InputError(f"{path} is a directory. Name a file, such as {page / 'report.html'}.")
    if not page.parent.is_dir() and page.parent != folder:
        raise InputError(f"Cannot write {page}: there is no directory {page.parent}.")
    return page, folder


def _outside_stores(name: str | os.PathLike[str]) -> Path:
    if "://" in os.fspath(name):
        raise InputError(f"Cannot write {name}: a report goes to a local file.")
    path = Path(name).expanduser()
    with _writing(path):
        real = path.resolve()
        stores = [place for place in (real, *real.parents) if (place / "zarr.json").is_file()]
    if stores:
        raise InputError(f"{path} is inside the store {stores[-1]}. Write the report elsewhere.")
    return path


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


def _file_name(kind: str, number: int, title: str, extension: str) -> str:
    """With one dot only, which is all that LaTeX is sure to take.

    >>> _file_name("collapse", 2, "../a b, nu=0.5", "pdf")
    'collapse-2-a_b_nu_0_5.pdf'
    """
    words = "_".join(re.findall(r"[A-Za-z0-9]+", title))[:60]
    return f"{kind}-{number}{f'-{words}' * bool(words)}.{extension}"


def _extent(figure: Figure) -> Bbox:
    """As `bbox_inches="tight"`, which would draw the figure once more for each format."""
    with _any_glyph():
        return figure.get_tightbbox().padded(0.1)


def _encoded(figure: Figure, box: Bbox, kind: str) -> bytes:
    buffer, dpi = io.BytesIO(), 150 if kind == "svg" else 300
    figure.savefig(buffer, format=kind, dpi=dpi, bbox_inches=box, metadata=_METADATA[kind])
    return buffer.getvalue()


def _embedded(figure: Figure, box: Bbox) -> str:
    with _any_glyph():
        return base64.b64encode(_encoded(figure, box, "svg")).decode()


@contextmanager
def _any_glyph() -> Iterator[None]:
    """The browser draws an SVG's text, and has fonts that matplotlib lacks."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    source = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    return environment.from_string(source)
