"""Measuring a clip's thumbnails: as its frames go by to the encoder, or in a pass of their own."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ..core import rows
from ..core.clip import Clip, Frame
from ..core.fingerprint import fingerprint
from ..core.runtime import Runtime, Task, read_ahead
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

    def watched_clip(self) -> Clip:
        """Return the same clip, but with its frames measured as they are read."""

        def read(numbers: Sequence[int]) -> Iterator[Frame]:
            return self._measuring(numbers, self.clip.source(numbers))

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
        frames = self._measuring(numbers, read_ahead(self.clip.source(numbers) if numbers else ()))
        for run in runs:
            for number in task.track(run):
                while not self._seen[number]:
                    next(frames)
            records = self._records[run.start : run.stop].tobytes()
            notes = "\n".join(self.clip.late_notes).encode().ljust(NOTE_BYTES, b"\n")[:NOTE_BYTES]
            yield {"records": _as_tensor(records), "notes": _as_tensor(notes)}

    def _measuring(self, numbers: Sequence[int], frames: Iterable[Frame]) -> Iterator[Frame]:
        """Pass frames on, and measure those that follow their chunk's start without a gap."""
        meter, last_number, last_thumbnail = None, -1, None
        for number, frame in zip(numbers, frames, strict=True):
            thumbnail = frame(self._size).numpy()
            if number != last_number + 1:
                meter = None
            elif number % FRAMES_A_CHUNK == 0:
                meter = Meter()
                if last_thumbnail is not None:
                    meter.measure(last_thumbnail)
            if meter:
                self._records[number], self._seen[number] = meter.measure(thumbnail), True
            last_number, last_thumbnail = number, thumbnail
            yield frame


def _as_tensor(content: bytes) -> Tensor:
    return torch.frombuffer(bytearray(content), dtype=torch.uint8)


def _as_bytes(values: Tensor) -> bytes:
    return values.byte().numpy().tobytes()
