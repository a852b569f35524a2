"""The report: one HTML page that needs no other file, and its figures as files."""

import base64
import io
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple, Self

import jinja2
import matplotlib
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from ratesweep.analysis.report.contents import Contents
from ratesweep.analysis.report.figures import gallery
from ratesweep.analysis.report.figures.view import View
from ratesweep.analysis.schema import spell
from ratesweep.tasks.errors import InputError, unknown

# Without dates, the same results give the same bytes.
_METADATA: dict[str, dict[str, None]] = {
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


class Destination(NamedTuple):
    """A destination is where the page goes, and where and how its figures go, if anywhere."""

    page: Path
    folder: Path | None
    figure_format: str

    @classmethod
    def checked(
        cls,
        path: str | os.PathLike[str],
        figures: str | os.PathLike[str] | None,
        figure_format: str,
    ) -> Self:
        """Return the destination, or refuse it before the time is spent to read a store."""
        if figure_format not in ("pdf", "png"):
            raise unknown("figure format", figure_format, ["pdf", "png"])
        page = _outside_stores(path)
        folder = None if figures is None else _outside_stores(figures)
        if folder and folder.exists() and not folder.is_dir():
            raise InputError(f"Cannot write the figures to {folder}: it is not a directory.")
        if page.is_dir() or os.fspath(path).endswith(os.sep) or page == folder:
            raise InputError(f"{path} is a directory. Name a file, such as {page / 'report.html'}.")
        if not page.parent.is_dir() and page.parent != folder:
            raise InputError(f"Cannot write {page}: there is no directory {page.parent}.")
        return cls(page, folder, figure_format)


class _Image(NamedTuple):
    """An image is a panel as the page shows it."""

    title: str
    file: str
    """The name of the figure's file, or nothing if it has none."""
    data: str
    """The figure as SVG, in base 64."""


def write(contents: Contents, view: View, destination: Destination) -> list[Path]:
    """Draw the figures, write the page and any files of theirs, and return the paths written."""
    folder, figure_format = destination.folder, destination.figure_format
    figure_files: dict[Path, bytes] = {}
    sections = []
    with matplotlib.rc_context(_SETTINGS):
        for section in gallery.sections(view):
            images = []
            for number, (title, figure) in enumerate(section.panels, 1):
                box = _extent(figure)
                name = ""
                if folder:
                    name = _file_name(section.name, number, title, figure_format)
                    figure_files[folder / name] = _encoded(figure, box, figure_format)
                images.append(_Image(title, name, _embedded(figure, box)))
            sections.append({**vars(section), "panels": images})
    text = _template().render(**vars(contents), sections=sections, spell=spell)

    if folder:
        with _writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
    files = {destination.page: text.encode(errors="backslashreplace"), **figure_files}
    for file, data in files.items():
        with _writing(file):
            file.write_bytes(data)
    return list(files)


def _outside_stores(name: str | os.PathLike[str]) -> Path:
    """Return the path of a local file, or refuse it if it lies in a store."""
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
    """Turn an error of the file system into a message that names the path."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


def _file_name(kind: str, number: int, title: str, extension: str) -> str:
    """Return a figure's file name. It has one dot only, which is all that LaTeX is sure to take.

    >>> _file_name("collapse", 2, "../a b, nu=0.5", "pdf")
    'collapse-2-a_b_nu_0_5.pdf'
    """
    words = "_".join(re.findall(r"[A-Za-z0-9]+", title))[:60]
    stem = f"{kind}-{number}-{words}" if words else f"{kind}-{number}"
    return f"{stem}.{extension}"


def _extent(figure: Figure) -> Bbox:
    """Return the box of `bbox_inches="tight"`, which would draw once more for each format."""
    with _any_glyph():
        return figure.get_tightbbox().padded(0.1)


def _encoded(figure: Figure, box: Bbox, kind: str) -> bytes:
    buffer = io.BytesIO()
    dpi = 150 if kind == "svg" else 300
    figure.savefig(buffer, format=kind, dpi=dpi, bbox_inches=box, metadata=_METADATA[kind])
    return buffer.getvalue()


def _embedded(figure: Figure, box: Bbox) -> str:
    with _any_glyph():
        return base64.b64encode(_encoded(figure, box, "svg")).decode()


@contextmanager
def _any_glyph() -> Iterator[None]:
    """Ignore missing glyphs: the browser draws an SVG's text, with fonts that matplotlib lacks."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    source = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    return environment.from_string(source)
