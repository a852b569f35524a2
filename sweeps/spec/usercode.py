"""Tell a user's code from a library's, and import it by name."""

import importlib
import importlib.util
import sys
import sysconfig
import traceback
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from ratesweep.tasks.errors import InputError, unknown

_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib")).resolve()
_OWN_FOLDERS = [
    Path(__file__).resolve().parents[2] / part for part in ("tasks", "analysis", "sweeps")
]


@cache
def is_users_file(filename: str) -> bool:
    """Anything but the standard library, an installed package, and this project."""
    path = Path(filename).resolve()
    return not (
        filename.startswith("<frozen")
        or {"site-packages", "dist-packages"} & set(path.parts)
        or any(map(path.is_relative_to, [_STANDARD_LIBRARY, *_OWN_FOLDERS]))
    )


def is_users_module(name: str) -> bool:
    if name == "ratesweep":  # in a submitted job it has an `__init__.py`, outside its own folders
        return False
    filename = getattr(sys.modules.get(name), "__dict__", {}).get("__file__") or ""
    return name == "__main__" or (filename.endswith(".py") and is_users_file(filename))


class Importer:
    """Resolves import paths, looking in `folders` first. On exit, nothing of them stays imported.

    Each sweep thus reads the files as they are now, and two folders may both hold a `study.py`.
    """

    def __init__(self, folders: list[Path]) -> None:
        self._folders = folders
        self.used: list[Path] = []
        self._imported: dict[str, ModuleType] = {}
        """The modules from the `used` folders, which come back if the importer is entered again."""
        self._displaced: dict[str, ModuleType] = {}
        """The modules of the same names that this process had, which come back on exit."""

    def __enter__(self) -> Self:
        self._wrote_bytecode = not sys.dont_write_bytecode
        for folder in self.used:
            self._put_on_path(folder)
        sys.modules.update(self._imported)
        return self

    def __exit__(self, *_: object) -> None:
        for folder in self.used:
            self._imported |= evict(folder)
            sys.path.remove(str(folder))
        sys.modules.update(self._displaced)
        self._displaced = {}
        sys.dont_write_bytecode = not self._wrote_bytecode

    def resolve(self, kind: str, path: str) -> Any:
        parts = path.split(".")
        if not all(part.isidentifier() for part in parts):
            raise InputError(f"The {kind} {path!r} is not an import path such as study.name.")
        found: Any = self._import(kind, path, self._prepare(parts[0]))
        for part in parts[1:]:
            if not hasattr(found, part) and _has_submodule(found, part):
                self._import(kind, path, f"{found.__name__}.{part}")
            if not hasattr(found, part):
                public = [n for n, v in vars(found).items() if callable(v) and n[0] != "_"]
                prefix = ".".join(parts[: parts.index(part, 1)])
                raise unknown(kind, path, [f"{prefix}.{name}" for name in public])
            found = getattr(found, part)
        return found

    def _put_on_path(self, folder: Path) -> None:
        self._displaced |= evict(folder)
        sys.path.insert(0, str(folder))
        sys.dont_write_bytecode = True  # it could outlive an edit made in the same second
        importlib.invalidate_caches()

    def _prepare(self, top: str) -> str:
        """Put the folder that holds `top` on the path, and give the name to import it under."""
        for folder in self._folders:
            if not _holds(folder, top):
                continue
            script = getattr(sys.modules["__main__"], "__file__", None)
            if script and Path(script).resolve() == (folder / f"{top}.py").resolve():
                return "__main__"  # importing the running script would run it again
            if folder not in self.used:
                self.used.append(folder)
                self._put_on_path(folder)
            if top in sys.modules and not _is_users_package(top):
                raise InputError(
                    f"{folder / top}.py has the name of a library module that is in use. Rename it."
                )
            break
        return top

    def _import(self, kind: str, path: str, module: str) -> ModuleType:
        try:
            return importlib.import_module(module)
        except (Exception, SystemExit) as error:
            if isinstance(error, ModuleNotFoundError) and error.name == module:
                places = " or ".join(map(str, self._folders))
                raise InputError(
                    f"Cannot find the {kind} {path}: {module} is not installed, or in {places}."
                ) from error
            raise InputError(f"Importing {module} failed: {describe(error)}") from error


def evict(folder: Path) -> dict[str, ModuleType]:
    """Take the user's modules that a folder holds out of `sys.modules`, and return them.

    A module of the same name from another folder goes too, or it would hide this one.
    """
    imported = list(sys.modules)
    packages = {name.partition(".")[0] for name in imported} - {"__main__", "ratesweep"}
    held = {top for top in packages if _is_users_package(top) and _holds(folder, top)}
    return {name: sys.modules.pop(name) for name in imported if name.partition(".")[0] in held}


def describe(error: BaseException) -> str:
    """An exception in one line, with the last place in the user's code that it passed."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if is_users_file(f.filename)]
    inside = frames and not isinstance(error, SyntaxError)
    place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if inside else ""
    return f"{type(error).__name__}: {error}{place}"


def _has_submodule(package: Any, name: str) -> bool:
    if not hasattr(package, "__path__"):
        return False
    return importlib.util.find_spec(f"{package.__name__}.{name}") is not None


def _holds(folder: Path, top: str) -> bool:
    return (folder / f"{top}.py").is_file() or (
        top != "ratesweep" and any(folder.glob(f"{top}/*.py"))
    )


def _is_users_package(top: str) -> bool:
    """As `is_users_module`, and also for a folder that has no `__init__.py`."""
    folders = getattr(sys.modules.get(top), "__dict__", {}).get("__path__", ())
    return is_users_module(top) or any(map(is_users_file, folders))
