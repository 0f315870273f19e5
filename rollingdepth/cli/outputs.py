"""The options that decide which files are written, and the writing: for `run` and `render`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import asdict, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..core.clip import Clip
from ..core.fingerprint import content_fingerprint, fingerprint
from ..core.look import COLOUR_MAPS, EDGES, PIXELS, RANGES, Look, Style
from ..core.runtime import Runtime
from ..core.shot import Shot
from ..core.sizes import coarse_shape
from ..core.values import Depth
from ..media import open_clip
from ..output.adjust import adjust
from ..output.files import FORMATS, save
from ..output.files.saving import check_destination
from ..output.levels import check_mask, display_of
from ..stages.calibrate import calibrate, check_anchors, describe_calibration
from .anchors import add_anchor_options, anchors_fingerprint, anchors_from
from .console import say


def add_output_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("files").add_argument
    add(
        "--format", nargs="+", type=str.lower, choices=FORMATS, default=["mp4"], help="default: mp4"
    )
    add(
        "--first-frame",
        type=int,
        metavar="N",
        help="of exr and png (default: the plate's)",
    )
    add("--pixels", choices=PIXELS, default="auto", help="if anamorphic; auto: the plate's in exr")
    add("--colour-map", choices=COLOUR_MAPS, default="grey", help="of mp4 and prores")
    add("--side-by-side", action="store_true", help="show the source too, in mp4 and prores")
    add("--overwrite", action="store_true", help="replace earlier results")

    note = "These apply to every format. Calibrated files stay in metres, and take only --edges."
    add = parser.add_argument_group("adjustment", note).add_argument
    add("--range", choices=RANGES, help="what sets black and white (pictures default to shot)")
    add("--near", type=float, help="the depth shown as white; implies --range manual")
    add("--far", type=float, help="the depth shown as black; implies --range manual")
    add("--mask", type=Path, help="an image, video or folder, white where left out of the range")
    add("--invert", action="store_true", default=None, help="make near black")
    add("--gamma", type=float, help="above 1 shows more detail in the background")
    add("--edges", choices=EDGES, help="hard suits compositing and 3D (default: smooth)")
    add_anchor_options(parser)


class Outputs:
    """What a command's options ask to have written for each clip."""

    def __init__(self, args: Namespace, runtime: Runtime) -> None:
        self.formats: list[str] = list(dict.fromkeys(args.format))
        self.overwrite: bool = args.overwrite
        self._args, self._runtime = args, runtime
        self._style = Style(args.colour_map, args.side_by_side)
        self._look = _look_options(args)
        self._anchors = anchors_from(args)
        Look(**self._look)  # This checks the values.

    @property
    def needs_shots(self) -> bool:
        """Whether `check_shots` can fail, so that shots are best found before the model runs."""
        return bool(self._anchors)

    @property
    def needs_device(self) -> bool:
        """Whether writing is too slow for the CPU to keep up with the model."""
        return self._args.edges in ("guided", "hard")

    @cached_property
    def fingerprint(self) -> str:
        """Equal fingerprints mean equal files from equal depth. Defaults play no part in it."""
        mask = self._mask
        defaults = {"pixels": "auto"} | asdict(Style()) | asdict(Look())
        options = self._look | asdict(self._style)
        options |= {
            "first_frame": self._args.first_frame,
            "pixels": self._args.pixels,
            "mask": None if mask is None else content_fingerprint([mask.numpy().data]),
            "skip_unfitted": self._args.skip_unfitted or None,
            "anchors": self._anchors and anchors_fingerprint(self._anchors),
        }
        return fingerprint(sorted(x for x in options.items() if x[1] != defaults.get(x[0])))

    def check(self, clip: Clip, base: Path, formats: Sequence[str], metric: bool = False) -> None:
        """Fail now if `write` would. `metric` says that the depth is calibrated already."""
        check_destination(clip, base, formats, self.overwrite, self._args.first_frame)
        check_mask(self._mask, len(clip))
        if (look := Look(**self._look)).range == "manual":
            look.manual_levels(metric or self._anchors is not None)
        self.check_shots(clip, ())

    def check_shots(self, clip: Clip, shots: Sequence[Shot]) -> None:
        """Fail now if a shot has no anchor."""
        if self._anchors:
            check_anchors(clip, shots, self._anchors, self._args.skip_unfitted)

    def write(
        self, depth: Depth, base: Path, formats: Sequence[str], job: str | None, runtime: Runtime
    ) -> list[Path]:
        """Calibrate, adjust and save the depth, and return the paths written."""
        if self._anchors:
            earlier = len(depth.origin.notes)
            depth = calibrate(depth, self._anchors, runtime, self._args.skip_unfitted)
            for line in (describe_calibration(depth), *depth.origin.notes[earlier:]):
                say(line, error=True)
        if self._look or self._mask is not None:
            # Saved depth keeps whatever the options do not mention.
            saved_look = replace(display_of(depth).look, range="keep")
            depth = adjust(depth, replace(saved_look, **self._look), runtime, self._mask)
        return save(
            depth,
            base,
            formats,
            style=self._style,
            first_frame=self._args.first_frame,
            pixels=self._args.pixels,
            overwrite=self.overwrite,
            job=job,
            runtime=runtime,
        )

    @cached_property
    def _mask(self) -> Tensor | None:
        if not self._args.mask:
            return None
        clip = open_clip(self._args.mask, runtime=self._runtime)
        return torch.stack([x.amax(-1) > 127 for x in clip.read(coarse_shape(clip.size)[::-1])])


def _look_options(args: Namespace) -> dict[str, Any]:
    """Return the fields of `Look` that were given."""
    given = {f.name: value for f in fields(Look) if (value := getattr(args, f.name)) is not None}
    if "near" in given or "far" in given:
        given.setdefault("range", "manual")
    return given
