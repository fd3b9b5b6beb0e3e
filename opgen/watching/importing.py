"""Act once a module has been imported, without being the one to import it."""

import sys
from collections.abc import Callable, Sequence
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class AfterImport(MetaPathFinder):
    """Runs an action as soon as the module of this name has been imported.

    A program may set up its environment before it imports torch, or never import it.
    """

    def __init__(self, name: str, action: Callable[[], None]) -> None:
        self.name = name
        self._action: Callable[[], None] | None = action
        sys.meta_path.insert(0, self)

    def cancel(self) -> None:
        self._action = None
        if self in sys.meta_path:
            sys.meta_path.remove(self)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self.name:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec and spec.loader:
            loader: Any = _Loader(spec.loader, self._imported)
            spec.loader = loader
        return spec

    def _imported(self) -> None:
        if action := self._action:
            self.cancel()
            action()


class _Loader:
    def __init__(self, loader: Any, done: Callable[[], None]) -> None:
        self._loader, self._done = loader, done

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._done()
