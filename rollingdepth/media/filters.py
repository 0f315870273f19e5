"""Running frames through a chain of FFmpeg filters."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, groupby
from typing import Any, TypeVar

import av
import av.filter

Frame = TypeVar("Frame", av.VideoFrame, av.AudioFrame)


def filtered(frames: Iterable[Frame], filters: Callable[[Frame], Sequence[str]]) -> Iterator[Frame]:
    """Yield the output of `filters(frame)`, each written `name=options` as FFmpeg has them.

    A graph suits one format, so it is built anew wherever a stream changes its own.
    """
    for _, run in groupby(frames, source_filter):
        first: Frame = next(run)
        sink = "buffersink" if isinstance(first, av.VideoFrame) else "abuffersink"
        graph = filter_graph(source_filter(first), *filters(first), sink)
        for frame in chain([first], run, [None]):
            try:
                graph.push(frame)
                while True:
                    result: Any = graph.pull()
                    yield result
            except BlockingIOError:
                continue
            except EOFError:
                break


def filter_graph(*steps: str) -> av.filter.Graph:
    """Return a chain of filters, from a source to a sink."""
    graph = av.filter.Graph()
    graph.link_nodes(*(graph.add(*step.split("=", 1)) for step in steps)).configure()
    return graph


def source_filter(frame: av.VideoFrame | av.AudioFrame) -> str:
    """Return the filter that takes in frames of this one's format."""
    if isinstance(frame, av.VideoFrame):
        return (
            f"buffer=video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}:"
            f"time_base={frame.time_base or 1}:colorspace={frame.colorspace}:"
            f"range={frame.color_range}"
        )
    return (
        f"abuffer=sample_rate={frame.sample_rate}:sample_fmt={frame.format.name}:"
        f"channel_layout={frame.layout.name}:time_base={frame.time_base}"
    )
