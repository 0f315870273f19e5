"""Filling a store with a network's results, each chunk marked with the fallbacks behind it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import compress

import torch

from ..core.runtime import Runtime, Task
from ..jobs.chunks import Chunk, Layout, Store
from ..jobs.folder import JobFolder, Maker
from ..model.fallbacks import NOTES
from ..model.networks import Model


def fill_by_model(
    model: Model, layout: Layout, make: Maker | None, job: JobFolder, runtime: Runtime
) -> Store:
    """Fill a layout, and let the model's notes cover all of it, whoever made which chunk."""

    def marked(make: Maker, chunks: Sequence[int], task: Task) -> Iterator[Chunk]:
        for chunk in make(chunks, task):
            flags = [name in model.fallbacks.taken for name in NOTES]
            yield {**chunk, "fallbacks": torch.tensor(flags)}

    store = job.fill(layout, partial(marked, make) if make else None, runtime)
    model.fallbacks.inherited.update(compress(NOTES, store.rows("fallbacks")[:].any(0)))
    return store
