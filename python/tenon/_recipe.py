"""A predictor is pickled as its recipe: its Config, and the files that its job read.

Kernels, plans and packed weights suit one machine, so the receiver runs the job again.
"""

from __future__ import annotations

import contextlib
import copy
import json
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _core
from ._source_files import SourceFiles
from .config import Config, working_folder
from .errors import PreconditionNotMet, Unavailable

if TYPE_CHECKING:
    from ._source_files import Contents, Stamp

State = dict[str, Any]


def create_predictor(config: Config) -> _core.Predictor:
    recipe = Recipe(config)
    return _core.create_predictor(recipe.config, recipe)


class Recipe:
    def __init__(self, config: Config) -> None:
        self.config = copy.copy(config)
        self._folder = working_folder()

    def remember(self, stamps: Mapping[bytes, Stamp]) -> None:
        """Is told what the job has read, once it is done."""
        self.files = SourceFiles(
            {os.path.join(self._folder, os.fsdecode(p)): s for p, s in stamps.items()}
        )
        if batches := self.config._calibration:
            self.config._calibration = batches.as_read()

    def reduce(self) -> tuple[Callable[..., _core.Predictor], tuple[Any, ...]]:
        config = copy.copy(self.config)
        if "graph_viz_pass" in config.pass_builder().all_passes():
            config.pass_builder().delete_pass("graph_viz_pass")
        state = config._export(self._folder)
        state["pipeline_files"] = []
        files = self.files.contents()
        model = state["model"]
        if isinstance(model, str) and not any(_lies_in(path, model) for path in files):
            raise PreconditionNotMet(
                f"the predictor was made from '{model}', which is no regular file",
                "Give the model as a file or as bytes.",
            )
        return _rebuild, (state, files)


def _lies_in(path: str, folder: str) -> bool:
    return Path(path).is_relative_to(os.path.normpath(folder))


def _holds(path: str, contents: Contents) -> bool:
    with contextlib.suppress(OSError):
        return os.path.getsize(path) == len(contents) and Path(path).read_bytes() == contents.data
    return False


class _Unpacked:
    """The files in a scratch folder, where they lie to each other as they did at home."""

    def __init__(self, files: Mapping[str, Contents], folder: str) -> None:
        self._files = files
        self._folder = folder
        self._base = os.path.commonpath([os.path.dirname(path) for path in files])
        # What a predictor reads again, if it has to build a program for other sizes.
        self._needed: list[str] = []
        for path, contents in files.items():
            place = Path(self._place(path))
            place.parent.mkdir(parents=True, exist_ok=True)
            place.write_bytes(contents.data)

    def _place(self, path: str) -> str:
        return os.path.normpath(os.path.join(self._folder, os.path.relpath(path, self._base)))

    def _moved(self, path: Any, is_needed_later: bool = False) -> Any:
        """Anything but the path of a file or folder that travelled stays as it is."""
        if not isinstance(path, str) or not os.path.isabs(path) or not _lies_in(path, self._base):
            return path
        if not os.path.exists(place := self._place(path)):
            return path
        if is_needed_later:
            self._needed.append(place)
        return place

    def _library(self, path: str, is_needed_later: bool = False) -> str:
        """One that is installed here too is loaded from there, where it finds its dependencies."""
        contents = self._files.get(os.path.normpath(path))
        is_installed = contents is not None and _holds(path, contents)
        return path if is_installed else self._moved(path, is_needed_later)

    def relocate(self, state: State) -> State:
        settings = json.loads(state["settings"])
        moves: dict[str, Callable[[Any], Any]] = {
            "weights": self._moved,
            "calibration": lambda path: self._moved(path, True),
            "const": lambda texts: {name: self._moved(text, True) for name, text in texts.items()},
            "op_library": lambda paths: [self._library(path, True) for path in paths],
        }
        settings |= {key: move(settings[key]) for key, move in moves.items() if key in settings}
        return state | {
            "model": self._moved(state["model"]),
            "target": self._moved(state["target"]),
            "plugins": [(self._library(path), place) for path, place in state["plugins"]],
            "settings": json.dumps(settings),
        }

    def trim(self, read: SourceFiles) -> bool:
        """Deletes what the predictor can do without, and returns whether that was everything."""
        places = [self._place(path) for path in self._files]
        spare = [
            place
            for place in places
            if not read.depends_on(place) and not any(_lies_in(place, p) for p in self._needed)
        ]
        for place in spare:
            os.remove(place)
        return len(spare) == len(places)


def _remove(folder: str, owner: int) -> None:
    # A forked child shares the folder with its parent.
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


def _config(state: State) -> Config:
    config = Config.__new__(Config)
    config.__setstate__(state)
    return config


def _rebuild(state: State, files: Mapping[str, Contents]) -> _core.Predictor:
    if not files:
        return create_predictor(_config(state))
    with contextlib.ExitStack() as cleanup:
        try:
            folder = tempfile.mkdtemp(prefix="tenon-")
            cleanup.callback(_remove, folder, os.getpid())
            unpacked = _Unpacked(files, folder)
        except OSError as error:
            raise Unavailable(
                f"cannot unpack the predictor's files: {error}", "Set TMPDIR to a folder with room."
            ) from error
        recipe = Recipe(_config(unpacked.relocate(state)))
        predictor = _core.create_predictor(recipe.config, recipe)
        # Workers are often killed, so as little as possible waits for the predictor's end.
        if not unpacked.trim(recipe.files):
            weakref.finalize(recipe, cleanup.pop_all().close)
        return predictor
