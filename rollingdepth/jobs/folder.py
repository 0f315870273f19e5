"""The job folder, where each costly step keeps its result under a name for what made it.

Resuming, sharing among processes and reuse all come from one question: which chunks are missing?
The folder is a cache. It may be deleted between runs, and another version ignores what it holds.
"""

from __future__ import annotations

import shutil
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from ..core.fingerprint import content_fingerprint, fingerprint
from ..core.runtime import Runtime, Task
from ..errors import UserError
from .chunks import Chunk, Layout, Store, peak_bytes
from .claims import abandoned_folders, claimed_folder
from .space import check_space
from .team import Team

Maker = Callable[[Sequence[int], Task], Iterable[Chunk]]
"""Yields the chunks of the given numbers, in order, and advances the task by their rows."""

OWNER_ONLY = 0o700
MARKER = "CACHEDIR.TAG"
MARKER_TEXT = "Signature: 8a477f597d28d172789f06886806bc55\n# RollingDepth's temporary files.\n"
"""The standard mark by which backup programs skip a cache."""
ELSEWHERE = "choose another place with --scratch (in ComfyUI, --user-directory)"
TEMPORARY_PREFIX = "rollingdepth-"


class JobFolder:
    """A folder of stores. Filling one creates it if need be. Only its owner may read it."""

    def __init__(self, path: Path, team: Team | None = None) -> None:
        self.path, self.team = path.expanduser().absolute(), team or Team()
        self._handed_out: set[Path] = set()
        self._lost = 0

    @classmethod
    def temporary(cls, parent: Path) -> JobFolder:
        """Return a folder that is removed when the last value that reads from it is dropped."""
        claim = ExitStack()
        with _writing_in(parent):
            for folder in abandoned_folders(parent, TEMPORARY_PREFIX):
                shutil.rmtree(folder, ignore_errors=True)
            path = claim.enter_context(claimed_folder(parent, TEMPORARY_PREFIX, OWNER_ONLY))
        claim.callback(shutil.rmtree, path, ignore_errors=True)
        job = cls(path)
        weakref.finalize(job, claim.close)
        return job

    def create(self) -> None:
        """Make the folder, or say why it cannot be used."""
        with _writing_in(self.path):
            self.path.mkdir(OWNER_ONLY, parents=True, exist_ok=True)
            if (self.path / MARKER).exists():
                return
            if any(self.path.iterdir()):
                raise UserError(f"{self.path} holds other files: move them, or rename that folder.")
            (self.path / MARKER).write_text(MARKER_TEXT)

    def fill(self, layout: Layout, make: Maker | None, runtime: Runtime) -> Store:
        """Return a layout's store, once this process has made its share of the missing chunks.

        A store that `is_complete` needs no maker.
        """
        store = self._store(layout)
        if len(set(self.team.exchange(store.folder.name))) > 1:
            raise UserError(
                "The processes of this job differ in their footage, weights, precision or version: "
                "give all the same, and set --dtype if their cards differ."
            )
        with _writing_in(self.path):
            missing = self.team.decide(lambda: self._prepare(store, runtime))
        mine = self.team.share(missing)
        if mine and make:
            rows = sum(len(layout.rows_in(chunk)) for chunk in mine)
            finished = layout.row_count - sum(len(layout.rows_in(chunk)) for chunk in missing)
            done = finished // self.team.size  # Each process shows the progress of its own share.
            task = runtime.task(layout.title, done + rows, done)
            self._write(store, zip(mine, make(mine, task), strict=True))
        self.team.exchange(None)
        if store.absent():
            raise UserError(
                f"Work is missing from {self.path}: run again, and leave that folder alone. "
                "Several machines need a --scratch folder that all of them share."
            )
        self._handed_out.add(store.folder)
        return store

    def is_complete(self, layout: Layout, runtime: Runtime) -> bool:
        store = self._store(layout)
        return self.team.decide(lambda: not store.absent() and not _missing(store, runtime))

    def discard(self, layout: Layout) -> None:
        """Remove a store that no process will read again."""
        folder = self._store(layout).folder
        self._handed_out.discard(folder)
        if self.team.leads:
            shutil.rmtree(folder, ignore_errors=True)

    def expect(self, layouts: Sequence[Layout], runtime: Runtime) -> Runtime:
        """Check that the layouts will fit, and return a runtime that times them as one job.

        A stage of a larger job, which has done this already, changes nothing.
        """
        if runtime.workload:
            return runtime
        self.team.decide(lambda: self._check_room(layouts))
        return replace(runtime, workload={layout.title: layout.cost for layout in layouts})

    def count_lost_stores(self) -> int:
        """Return how many of the stores that `fill` has returned so far were later deleted."""
        gone = {folder for folder in self._handed_out if not folder.exists()}
        self._handed_out -= gone
        self._lost += len(gone)
        return self._lost

    def remove(self) -> None:
        """Remove the folder. Its marker goes last, so that a killed removal can be repeated."""
        if (self.path / MARKER).exists():
            for store in self.path.glob("*-*"):
                shutil.rmtree(store, ignore_errors=True)
            shutil.rmtree(self.path, ignore_errors=True)
        with suppress(OSError):
            self.path.rmdir()

    def _check_room(self, layouts: Sequence[Layout]) -> None:
        stores = [self._store(layout) for layout in layouts]
        if stores[-1].absent():
            present = sum(path.stat().st_size for x in stores for path in x.folder.glob("*.chunk"))
            remedy = f"lower the resolution, or {ELSEWHERE}"
            check_space(self.path, peak_bytes(layouts) - present, "job folder", remedy)

    def _store(self, layout: Layout) -> Store:
        key = fingerprint(layout.key, *layout.columns.items(), _code_fingerprint())
        return Store(self.path / f"{layout.kind}-{key}", layout, self)

    def _prepare(self, store: Store, runtime: Runtime) -> list[int]:
        """Make the store's folder, and return the chunks that it lacks."""
        self.create()
        store.folder.mkdir(OWNER_ONLY, exist_ok=True)
        store.folder.touch()  # Its time says when it was last used.
        store.remove_drafts()
        return _missing(store, runtime)

    def _write(self, store: Store, chunks: Iterable[tuple[int, Chunk]]) -> None:
        """Write each chunk in a thread, while the device works on the next."""

        def write(number: int, chunk: Chunk) -> None:
            with _writing_in(self.path):
                store.write(number, chunk)

        writing: Future[None] | None = None
        with ThreadPoolExecutor(1) as pool:
            for number, chunk in chunks:
                if writing:
                    writing.result()
                writing = pool.submit(write, number, chunk)
        if writing:
            writing.result()


def _missing(store: Store, runtime: Runtime) -> list[int]:
    """Return the chunks that are absent or damaged."""
    absent = store.absent()
    present = sorted(set(range(len(store.layout))) - set(absent))
    if not present:
        return absent
    checked = runtime.task("Checking earlier work", len(present)).track(present)
    return sorted([*absent, *(chunk for chunk in checked if not store.is_whole(chunk))])


@cache
def _code_fingerprint() -> str:
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return content_fingerprint(path.read_bytes() for path in sources)


@contextmanager
def _writing_in(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(
            f"Cannot write temporary files in {folder} ({error.strerror or error}): free some "
            f"space and run again, which keeps the work done so far, or {ELSEWHERE}."
        ) from error
