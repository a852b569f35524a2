"""Let `pickle` find, by name, the user's functions and classes that came to a worker by value.

`multiprocessing` pickles a function as its module and name, and insists that importing that name
gives the very same object.
"""

import sys
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

_shipped: dict[str, Mapping[str, Any]] = {}  # by module and name


def install(shipped: Mapping[str, Mapping[str, Any]], script: str | None) -> None:
    """Put these objects into their modules, whenever those are imported.

    `script` is the driver's main file, which a spawned child process imports as Python's would.
    """
    _shipped.clear()
    _shipped.update(shipped)
    main = ModuleType("__main__")
    if script and "__main__" in shipped:
        main.__file__ = script
    sys.modules["__main__"] = sys.modules["__mp_main__"] = main  # the second is a child's name
    for name in shipped.keys() & sys.modules.keys():
        vars(sys.modules[name]).update(shipped[name])
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in _shipped else None
        if not (spec and isinstance(spec.loader, SourceFileLoader)):
            return None
        spec.loader = _Loader(name, spec.loader.path)
        return spec


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        vars(module).update(_shipped[self.name])
