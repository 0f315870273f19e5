"""Measuring a clip's thumbnails: as its frames go by to the encoder, or in a pass of their own."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ..core import rows
from ..core.clip import Clip, Frame, Picture
from ..core.fingerprint import fingerprint
from ..core.runtime import Runtime, Task
from ..jobs.chunks import Chunk, Column, Layout, even_bounds
from ..jobs.folder import JobFolder
from ..shots.measure import RECORD, Meter, Survey, thumbnail_size

FRAMES_A_CHUNK = 500
NOTE_BYTES = 1024
"""Room for what reading found wrong, which a resumed job would otherwise never learn."""


def survey_layout(count: int, key: str = "") -> Layout:
    frames = even_bounds(count, FRAMES_A_CHUNK)
    columns = {
        "records": Column((RECORD.itemsize,), torch.uint8, frames),
        "notes": Column((NOTE_BYTES,), torch.uint8, range(len(frames))),
    }
    return Layout("survey", "Finding shots", key, columns)


class Surveyor:
    """Makes a clip's `Survey`, and reads only the frames that it has not seen go by.

    Each chunk is measured on its own, from one frame before its first. So the result is the same
    whichever pass, run or process read that chunk.
    """

    def __init__(self, clip: Clip) -> None:
        self.clip, self._size = clip, thumbnail_size(*clip.size)
        self.layout = survey_layout(len(clip), fingerprint(clip.fingerprint, self._size))
        self._records = np.zeros(len(clip), RECORD)
        self._seen = np.zeros(len(clip), bool)
        self._meter: Meter | None = None
        self._last_number, self._last_thumbnail = -1, torch.empty(0)

    def watched_clip(self) -> Clip:
        """Return the same clip, but with its frames measured as they are read."""

        def read(numbers: Sequence[int]) -> Iterator[Frame]:
            for number, frame in zip(numbers, self.clip.source(numbers), strict=True):
                self._see(number, frame(self._size))
                yield frame

        return replace(self.clip, source=read, identify=lambda: self.clip.fingerprint)

    def finish(self, job: JobFolder, runtime: Runtime) -> Survey:
        """Return the survey, and add to the clip's `late_notes` what any run found wrong."""
        store, late_notes = job.fill(self.layout, self._make, runtime), self.clip.late_notes
        stored_notes = _as_bytes(store.rows("notes")[:]).decode(errors="replace").splitlines()
        late_notes[:] = dict.fromkeys(filter(None, [*late_notes, *stored_notes]))
        content = b"".join(map(_as_bytes, rows.chunks(store.rows("records"))))
        return Survey.from_records(np.frombuffer(content, RECORD), self._size[::-1])

    def _make(self, chunks: Sequence[int], task: Task) -> Iterator[Chunk]:
        runs = [self.layout.rows_in(chunk) for chunk in chunks]
        unseen = (run for run in runs if not self._seen[run[-1]])
        numbers = sorted({n for run in unseen for n in range(max(0, run.start - 1), run.stop)})
        thumbnails = zip(numbers, self.clip.read(self._size, numbers), strict=True)
        for run in runs:
            for number in task.track(run):
                while not self._seen[number]:
                    self._see(*next(thumbnails))
            records = self._records[run.start : run.stop].tobytes()
            notes = "\n".join(self.clip.late_notes).encode().ljust(NOTE_BYTES, b"\n")[:NOTE_BYTES]
            yield {"records": _as_tensor(records), "notes": _as_tensor(notes)}

    def _see(self, number: int, thumbnail: Picture) -> None:
        """Measure a frame, if all have been seen since the one before its chunk."""
        follows = number == self._last_number + 1
        if number == 0:
            self._meter = Meter()
        elif not follows:
            self._meter = None
        elif number % FRAMES_A_CHUNK == 0:
            self._meter = Meter()
            self._meter.measure(self._last_thumbnail.numpy())
        if self._meter:
            self._records[number] = self._meter.measure(thumbnail.numpy())
            self._seen[number] = True
        self._last_number, self._last_thumbnail = number, thumbnail


def _as_tensor(content: bytes) -> Tensor:
    return torch.frombuffer(bytearray(content), dtype=torch.uint8)


def _as_bytes(values: Tensor) -> bytes:
    return values.byte().numpy().tobytes()
