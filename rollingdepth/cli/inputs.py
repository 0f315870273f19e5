"""The footage that a command is given: finding it, naming its results and opening it."""

from __future__ import annotations

import glob
import os
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from ..core.clip import Clip
from ..core.runtime import Runtime
from ..errors import UserError
from ..media import open_clip
from ..media.colour import AUTO, COLOUR_SPACES
from ..media.numbering import in_natural_order
from ..media.sequences import (
    check_utf8,
    files_of,
    folder_contents,
    has_frames_beside,
    is_pattern,
    listed,
    pattern_stem,
)
from ..media.suffixes import IMAGE_SUFFIXES, VIDEO_SUFFIXES

INPUT_OPTIONS = ("fps", "start", "end", "colour_space", "exposure", "overscan", "allow_gaps")
"""The arguments that `add_input_options` adds, named as `open_clip` names them."""
Stamps = tuple[tuple[int, int], ...]
"""The size and time of each of an input's files, which tell a change without reading them."""


@dataclass(frozen=True)
class Input:
    """One clip of a batch."""

    path: Path
    name: str
    """Unique in the batch. Results are called NAME_depth."""
    named: bool = True
    """False if it was found in a folder of videos or by a wildcard."""
    notes: tuple[str, ...] = ()

    def files(self) -> list[Path]:
        """Return the files that it reads, or none if it cannot be opened."""
        return files_of(self.path)

    def stamps(self) -> Stamps:
        return tuple((stat.st_size, stat.st_mtime_ns) for stat in map(os.stat, self.files()))


def add_input_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("footage").add_argument
    add("--start", metavar="FRAME_OR_TIME", help="the first frame, such as 1001, or 2.5s or 1:30")
    add("--end", metavar="FRAME_OR_TIME", help="the last frame, or the time at which to stop")
    add("--fps", type=float, help="the rate of a sequence (default: its header's, or 30)")
    spaces = ", ".join(COLOUR_SPACES)
    add("--colour-space", "--color-space", default=AUTO, metavar="NAME", help=f"one of {spaces}")
    add("--exposure", type=float, default=0.0, metavar="STOPS", help="-1 halves the light")
    add("--overscan", action="store_true", help="include an EXR's pixels outside its frame")
    add("--allow-gaps", action="store_true", help="accept a sequence that skips frame numbers")


def find_inputs(typed: Sequence[str]) -> list[Input]:
    """Expand wildcards and folders of videos. What is wrong with an input shows as it is opened."""
    found: dict[Path, Input] = {}
    for text in typed:
        path = Path(os.path.abspath(os.path.expanduser(text)))  # noqa: PTH100, PTH111
        matches = _expand_wildcards(path)
        for match in matches or [path]:
            for item in _expand_folder(Input(match, _stem(match), named=not matches)):
                if item.path not in found or item.named:
                    found[item.path] = item
    return _with_unique_names(list(found.values()))


def open_input(item: Input, args: Namespace, runtime: Runtime) -> Clip:
    check_utf8(item.path)
    if _has_wildcards(item.path):
        raise UserError(f"No video, image or folder matches {item.path}: check the name.")
    options = {name: getattr(args, name) for name in INPUT_OPTIONS}
    clip = open_clip(item.path, runtime=runtime, **options)
    return replace(clip, notes=(*item.notes, *clip.notes))


def _has_wildcards(path: Path) -> bool:
    below_drive = str(path).removeprefix(path.drive)  # A long Windows path begins with \\?\.
    return bool({"*", "?"} & set(below_drive)) and not os.path.lexists(path)


def _expand_wildcards(path: Path) -> list[Path]:
    """Match * and ?, which Windows' shells pass on as typed. Brackets stand for themselves."""
    if not _has_wildcards(path):
        return []
    if is_pattern(path) and not _has_wildcards(Path(path.name)):
        return [folder / path.name for folder in _expand_wildcards(path.parent) if folder.is_dir()]
    matches = map(Path, glob.glob(str(path).replace("[", "[[]"), recursive=True))  # noqa: PTH207
    suffixes = IMAGE_SUFFIXES | VIDEO_SUFFIXES | {path.suffix.lower()}
    footage = [x for x in matches if x.suffix.lower() in suffixes - {""} or os.path.isdir(x)]  # noqa: PTH112
    return sorted(in_natural_order(footage), key=lambda match: match.parent)


def _expand_folder(item: Input) -> list[Input]:
    """Return a folder's videos, and the folder itself if it holds frames."""
    try:
        videos, images = folder_contents(item.path)
    except UserError:
        return [item]
    # Results that an earlier run saved here are not footage.
    results = {f"{stem}_depth" for stem in (item.name, *(video.stem for video in videos))}
    videos = [video for video in videos if video.stem not in results]
    inputs = [Input(video, video.stem, named=False) for video in videos]
    if not videos or has_frames_beside(videos, images):
        return [item, *inputs]
    if images:
        note = f"Only the videos in {item.path.name} are read, and not {listed(images)}."
        inputs[0] = replace(inputs[0], notes=(note,))
    return inputs


def _stem(path: Path) -> str:
    if is_pattern(path):
        return pattern_stem(path)
    return path.name if os.path.isdir(path) else path.stem  # noqa: PTH112


def _with_unique_names(inputs: list[Input]) -> list[Input]:
    """Lengthen the names that collide, on file systems that ignore case too."""
    candidates = [_names(item, inputs) for item in inputs]
    names = [next(x) for x in candidates]
    while True:
        uses = Counter(name.casefold() for name in names)
        colliding = [index for index, name in enumerate(names) if uses[name.casefold()] > 1]
        if not colliding:
            return [replace(item, name=name) for item, name in zip(inputs, names, strict=True)]
        for index in colliding:
            names[index] = next(candidates[index])


def _names(item: Input, inputs: Sequence[Input]) -> Iterator[str]:
    """Yield ever longer names: plate, then plate_mov or sh020_plate, and at last a number."""
    name, path = item.name, item.path
    yield name
    rivals = [x.path for x in inputs if x is not item and x.name.casefold() == name.casefold()]
    if path.suffix and any(rival.parent == path.parent for rival in rivals):
        name = f"{name}_{path.suffix[1:]}"
        yield name
    short = name
    if any(rival.parent != path.parent for rival in rivals):
        for folder in path.parents[:-1]:
            name = f"{folder.name}_{name}"
            yield name
    yield from (f"{short}_{number}" for number in count(inputs.index(item) + 1))
