"""Tell a user's code from a library's, and import it by name."""

import importlib
import importlib.util
import sys
import sysconfig
import traceback
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from ratesweep.tasks.errors import InputError, unknown

_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib")).resolve()
_PROJECT_FOLDERS = [
    Path(__file__).resolve().parents[2] / part for part in ("tasks", "analysis", "sweeps")
]


@cache
def is_users_file(filename: str) -> bool:
    """Say whether a file is outside the standard library, installed packages and this project."""
    if filename.startswith("<frozen"):
        return False
    path = Path(filename).resolve()
    if "site-packages" in path.parts or "dist-packages" in path.parts:
        return False
    return not any(map(path.is_relative_to, [_STANDARD_LIBRARY, *_PROJECT_FOLDERS]))


def is_users_module(name: str) -> bool:
    """Say whether a module that has been imported is the main one, or from a file of the user's."""
    if name == "ratesweep":  # in a submitted job it has an `__init__.py`, outside its own folders
        return False
    filename = globals_of(name).get("__file__") or ""
    return name == "__main__" or (filename.endswith(".py") and is_users_file(filename))


def globals_of(module: str) -> Mapping[str, Any]:
    """Return what a module defines, or nothing if it has not been imported."""
    return getattr(sys.modules.get(module), "__dict__", {})


class Importer:
    """A context for imports that looks in `folders` first. On exit, nothing of them stays imported.

    Each sweep thus reads the files as they are now, and two folders may both hold a `study.py`.
    """

    def __init__(self, folders: list[Path]) -> None:
        self._folders = folders
        self.used: list[Path] = []
        """The folders in which a module has been found."""
        self._imported: dict[str, ModuleType] = {}
        """The modules from the `used` folders, which come back if the importer is entered again."""
        self._displaced: dict[str, ModuleType] = {}
        """The modules of the same names that this process had, which come back on exit."""

    def __enter__(self) -> Self:
        self._dont_write_bytecode = sys.dont_write_bytecode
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
        sys.dont_write_bytecode = self._dont_write_bytecode

    def resolve(self, kind: str, path: str) -> Any:
        """Return what an import path names. Errors call it a `kind`, such as "estimator"."""
        parts = path.split(".")
        if not all(part.isidentifier() for part in parts):
            raise InputError(f"The {kind} {path!r} is not an import path such as study.name.")
        holder: Any = self._import(kind, path, self._prepare(parts[0]))
        for part in parts[1:]:
            if not hasattr(holder, part) and _has_submodule(holder, part):
                self._import(kind, path, f"{holder.__name__}.{part}")
            if not hasattr(holder, part):
                public = _public_callables(holder)
                prefix = ".".join(parts[: parts.index(part, 1)])
                raise unknown(kind, path, [f"{prefix}.{name}" for name in public])
            holder = getattr(holder, part)
        return holder

    def _put_on_path(self, folder: Path) -> None:
        self._displaced |= evict(folder)
        sys.path.insert(0, str(folder))
        sys.dont_write_bytecode = True  # it could outlive an edit made in the same second
        importlib.invalidate_caches()

    def _prepare(self, top: str) -> str:
        """Put the folder that holds `top` on the path, and return the name to import it under."""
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
    tops = {entry.stem for entry in folder.glob("*")} - {"__main__", "ratesweep"}
    held = {
        top for top in tops & sys.modules.keys() if _is_users_package(top) and _holds(folder, top)
    }
    prefixes = tuple(f"{top}." for top in held)
    names = [name for name in list(sys.modules) if name in held or name.startswith(prefixes)]
    return {name: sys.modules.pop(name) for name in names}


def describe(error: BaseException) -> str:
    """Return an exception in one line, with the last place in the user's code that it passed."""
    text = f"{type(error).__name__}: {error}"
    frames = traceback.extract_tb(error.__traceback__)
    users_frames = [frame for frame in frames if is_users_file(frame.filename)]
    if not users_frames or isinstance(error, SyntaxError):  # which gives its place itself
        return text
    return f"{text} ({users_frames[-1].filename}, line {users_frames[-1].lineno})"


def _public_callables(holder: Any) -> list[str]:
    members = vars(holder).items()
    return [name for name, member in members if callable(member) and not name.startswith("_")]


def _has_submodule(package: Any, name: str) -> bool:
    if not hasattr(package, "__path__"):
        return False
    return importlib.util.find_spec(f"{package.__name__}.{name}") is not None


def _holds(folder: Path, top: str) -> bool:
    """Say whether a folder has a module or a package of this name."""
    if (folder / f"{top}.py").is_file():
        return True
    return top != "ratesweep" and any(folder.glob(f"{top}/*.py"))


def _is_users_package(top: str) -> bool:
    """Say whether this is a module of the user's, or a folder of theirs with no `__init__.py`."""
    folders = globals_of(top).get("__path__", ())
    return is_users_module(top) or any(map(is_users_file, folders))
