"""Taking many inputs through a batch so that the model does not wait between them.

While it works on one clip, the one before is saved and the next is opened.
"""

from __future__ import annotations

import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import zip_longest

from ..core.runtime import Runtime
from ..core.values import Depth
from ..errors import UserError
from ..jobs.space import free_space
from ..jobs.team import Team
from .background import Background
from .batch import Batch, Order
from .console import say
from .inputs import Input

ROOM_TO_SPARE = 2
"""Two clips are on the disk together only if it has this many times what they should need."""


class Conveyor:
    """An error in one input is reported, and the others go on."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._saving: tuple[Order, Background[None]] | None = None
        self._failed: list[Input] = []

    def run(self, work: Sequence[tuple[Input, Team]]) -> int:
        """Process each input with its team, and return how many failed."""
        items = [item for item, _ in work]
        try:
            for (item, team), following in zip_longest(work, items[1:]):
                with self._reporting(item):
                    self._process(item, team, following)
            self._finish_saving()
        finally:
            if self._saving:  # Its depth stays in the job folder, for the next run to save.
                self._saving[1].cancel()
            self._batch.opener.cancel()
        return len(self._failed)

    def _process(self, item: Input, team: Team, following: Input | None) -> None:
        batch = self._batch
        if not (order := batch.prepare(item, team)):
            return
        if self._saving and not _fit_together(order, self._saving[0]):
            self._finish_saving()
        if following:
            with suppress(OSError):  # It is reported in that input's own turn.
                batch.opener.start(following)
        depth = batch.estimate(order)
        if not team.leads:
            return
        self._finish_saving()
        if following and not batch.outputs.needs_device:
            self._saving = order, Background(partial(self._save, order, depth), batch.runtime)
        else:
            batch.save(order, depth, batch.runtime)

    def _save(self, order: Order, depth: Depth, runtime: Runtime) -> None:
        with self._reporting(order.item):
            self._batch.save(order, depth, runtime)

    def _finish_saving(self) -> None:
        if self._saving:
            self._saving[1].result()
            self._saving = None

    @contextmanager
    def _reporting(self, item: Input) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if self._batch.model_failed:
                raise
            cause = error if isinstance(error, UserError | OSError) else traceback.format_exc()
            say(f"Error in {item.path.name}: {cause}", error=True)
            self._failed.append(item)


def _fit_together(first: Order, second: Order) -> bool:
    try:
        free = min(free_space(first.job.path), free_space(first.base))
    except OSError:  # If this process alone failed here, its team would be out of step.
        return False
    return free >= ROOM_TO_SPARE * (first.disk_bytes + second.disk_bytes)
