"""On a worker: making the user's modules importable, as the driver sent them."""

import hashlib
import importlib.util
import os
import sys
import tempfile
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple


class Source(NamedTuple):
    text: bytes
    is_package: bool
    path: str | None  # Where the driver has it.


@dataclass
class Surroundings:
    """What a pickled object needs around it."""

    sources: dict[str, Source] = field(default_factory=dict)
    # The driver's working directory and import path, for workers on the same machine.
    folder: str | None = None
    import_path: list[str] = field(default_factory=list)
    # The modules that stand for the user's, filled in on the worker.
    modules: dict[str, ModuleType] = field(default_factory=dict)

    def enter(self) -> None:
        """Take over our modules' names, which another model's modules may have had."""
        for name in {*self.sources, *self.modules}:
            owner = finder.owners.get(name)
            if owner is not self:
                finder.owners[name] = self
                loaded = sys.modules.pop(name, None)
                if owner and loaded:
                    owner.modules[name] = loaded
                if name in self.modules:
                    sys.modules[name] = self.modules[name]
        if self.sources and finder not in sys.meta_path:
            sys.meta_path.insert(0, finder)
        if self.folder and os.path.isdir(self.folder):
            os.chdir(self.folder)
            sys.path[:] = dict.fromkeys([*self.import_path, *sys.path])


class _Finder:
    def __init__(self) -> None:
        self.owners: dict[str, Surroundings] = {}
        self.scratch: str | None = None
        self._folder: tempfile.TemporaryDirectory[str] | None = None

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        source = self.owners[name].sources.get(name) if name in self.owners else None
        if source is None:
            return None
        file = self._file_for(name, source)
        folders = [str(file.parent)] if source.is_package else None
        return importlib.util.spec_from_file_location(
            name, file, submodule_search_locations=folders
        )

    def _file_for(self, name: str, source: Source) -> Path:
        """A real file, as Numba's cache needs: the user's own if this machine has it."""
        if source.path and os.path.isfile(source.path):
            own = Path(source.path)
            if own.read_bytes() == source.text:
                return own
        if self._folder is None:
            self._folder = tempfile.TemporaryDirectory(prefix="rayabc-code-", dir=self.scratch)
        file = Path(self._folder.name, hashlib.sha256(source.text).hexdigest(), f"{name}.py")
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(source.text)
        return file


finder = _Finder()
