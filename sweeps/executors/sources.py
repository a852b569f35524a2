"""The Python files that a cluster's nodes may lack: the user's, and this project's."""

import os
from collections.abc import Iterable, Iterator, Mapping
from importlib.resources import files
from pathlib import Path

from ratesweep.tasks.errors import InputError

_LARGEST = 50_000_000  # bytes
_MOST_FOLDERS = 20_000
_SKIPPED = {"__pycache__", "node_modules", "site-packages"}
_MARKS = {"pyvenv.cfg", "conda-meta", "zarr.json"}  # of an environment or a store


def of_user(folders: Iterable[Path]) -> dict[str, bytes]:
    """Return the Python files in some folders, by relative path. Earlier folders hide later."""
    sources: dict[str, bytes] = {}
    size = 0
    for folder in folders:
        for path in _modules(folder, (".py",)):
            size += path.stat().st_size
            if size > _LARGEST:
                raise _too_much(folder, f"{_LARGEST // 10**6} MB of Python files")
            sources.setdefault(path.relative_to(folder).as_posix(), path.read_bytes())
    return sources


def of_project() -> dict[str, bytes]:
    """Return this project's files, by their paths under its import name."""
    sources = {"ratesweep/__init__.py": b""}
    for part in ("analysis", "conf", "sweeps", "tasks"):
        folder = Path(str(files(f"ratesweep.{part}")))
        for path in _modules(folder, (".py", ".yaml", ".html", ".jinja")):
            sources[f"ratesweep/{part}/{path.relative_to(folder).as_posix()}"] = path.read_bytes()
    return sources


def unpack(sources: Mapping[str, bytes], folder: Path) -> None:
    """Write files into a folder, each at its relative path."""
    for name, content in sources.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def _modules(folder: Path, suffixes: tuple[str, ...]) -> Iterator[Path]:
    """Yield the files that could be imported from a folder, skipping environments and stores."""
    for count, (parent, subfolders, names) in enumerate(os.walk(folder)):
        if count > _MOST_FOLDERS:
            raise _too_much(folder, f"{_MOST_FOLDERS:,} folders")
        if parent != str(folder) and _MARKS & {*subfolders, *names}:
            subfolders.clear()
            continue
        subfolders[:] = [
            name for name in subfolders if name.isidentifier() and name not in _SKIPPED
        ]
        paths = (Path(parent, name) for name in sorted(names) if name.endswith(suffixes))
        yield from filter(Path.is_file, paths)


def _too_much(folder: Path, limit: str) -> InputError:
    return InputError(
        f"{folder} holds over {limit}, which is too much to send to a cluster. Put the sweep and "
        "its modules into a folder of their own."
    )
