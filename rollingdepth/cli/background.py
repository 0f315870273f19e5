"""Work that goes on in a thread while the model runs."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from typing import Generic, TypeVar

from ..core.runtime import Runtime, Task

T = TypeVar("T")


class Background(Generic[T]):
    """One piece of work, which starts at once. Its progress shows only while it is waited for."""

    def __init__(self, work: Callable[[Runtime], T], runtime: Runtime) -> None:
        self._show = runtime.progress
        self._task: Task | None = None
        self._cancelled = False
        self._thread = ThreadPoolExecutor(1)
        # On the GPU, each frame would queue behind a whole batch of the model's.
        own_runtime = replace(runtime, progress=self._note, device="cpu")
        self._future = self._thread.submit(work, own_runtime)
        self._thread.shutdown(wait=False)  # The thread ends with its work.

    def result(self) -> T:
        """Wait for the work, and return or raise what it did."""
        while not wait([self._future], 0.1).done:  # On Windows, Ctrl+C cannot end an endless wait.
            if self._task:
                self._show(self._task)
        return self._future.result()

    def cancel(self) -> None:
        """Stop the work if it is still going on, and wait until it has cleaned up."""
        self._cancelled = True
        self._thread.shutdown()

    def _note(self, task: Task) -> None:
        if self._cancelled:
            raise KeyboardInterrupt  # No handler takes this for a fault in the work.
        self._task = task
