"""A video file, or a part of one, as a `Clip`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
from av.container import InputContainer

from ..core.clip import Clip, Frame, Plate
from ..core.fingerprint import content_fingerprint, fingerprint
from ..core.runtime import Runtime
from .container import File, VideoFile, picture_stream, sound_stream
from .display import Geometry, Screen
from .notes import ReadingNotes, opening_notes
from .packets import Packets
from .part import Part
from .scan import Scan, scan_video
from .sound import Sound, file_sound
from .timing import at_nominal_rate
from .track import Decoded, Track


def open_video(file: File, runtime: Runtime, part: Part | None = None) -> Clip:
    """Open a video, or a part of it."""
    source = VideoFile.of(file)
    scan = scan_video(source, part or Part(), runtime)
    frames, notes = scan.frames, ReadingNotes()
    track = Track(Packets(source, scan.packets), scan.order, notes.damage)
    # Threads pay only if there are frames to get through before the first.
    first = next(track.decode(frames[:1], threads=frames.start > 0))
    geometry = Geometry.of(first)
    with source.opened() as container:
        plate = _plate(container, file, geometry, scan)
        header = picture_stream(container, file).codec_context.extradata
        audible = sound_stream(container) is not None

    def decode(numbers: Iterable[int]) -> Iterator[Decoded]:
        for decoded in track.decode(frames[number] for number in numbers):
            if geometry.stretch(decoded) != 1:
                notes.new_shape(decoded.number)
            yield decoded

    def read(numbers: Sequence[int]) -> Iterator[Frame]:
        screen = Screen(geometry)
        distinct = decode(number for number, _ in groupby(numbers))
        for decoded, (_, repeats) in zip(distinct, groupby(numbers), strict=True):
            yield from (partial(screen.show, decoded) for _ in repeats)

    begins = scan.timing.timeline.seconds(frames.start)
    sound = Sound(partial(file_sound, source, scan.timing.runs), begins, source)
    timeline = at_nominal_rate(scan.timing.timeline.window(frames), scan.rate)
    frame = first.frame
    colours = frame.colorspace, frame.color_range, frame.color_trc, frame.color_primaries
    identity = fingerprint(_content(scan), header, geometry, *map(int, colours), timeline.duration)
    return Clip(
        source.name,
        *geometry.size,
        timeline,
        read,
        identify=lambda: identity,
        sound=sound if audible else None,
        offset=frames.start,
        notes=tuple(opening_notes(scan, first)),
        plate=plate,
        late_notes=notes.sentences,
    )


def _content(scan: Scan) -> str:
    """Return the fingerprint of the packets that a part's pictures and sound come from."""
    own = scan.order[scan.frames.start : scan.frames.stop]
    first = max(np.flatnonzero(scan.packets["key"][: own.min() + 1]), default=0)
    place = scan.sound["video_packets"]
    last = own.max() + 1 if scan.frames.stop < len(scan.order) else np.inf
    sound = scan.sound["checksum"][(place > own.min()) & (place <= last)]
    parts = scan.packets["checksum"][first : own.max() + 1], own - first, sound
    return content_fingerprint(part.tobytes() for part in parts)


def _plate(container: InputContainer, file: File, geometry: Geometry, scan: Scan) -> Plate:
    holders: list[Any] = [picture_stream(container, file), container, *container.streams]
    timecodes = (
        value for x in holders for key, value in x.metadata.items() if key.lower() == "timecode"
    )
    plate = Plate(timecode=next(timecodes, None), rate=scan.rate)
    stored = geometry.turned(geometry.stored)
    if stored == geometry.size:
        return plate
    aspect = 1 / geometry.pixel_aspect if geometry.transposed else geometry.pixel_aspect
    return plate._replace(stored_size=stored, pixel_aspect=aspect)
