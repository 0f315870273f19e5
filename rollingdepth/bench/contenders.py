"""What is timed: our settings, and the baselines that they are measured against."""

from __future__ import annotations

import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from ..core.runtime import Runtime
from ..media import open_clip
from ..model.checkpoint import Checkpoint
from ..model.loading import assemble, compile_networks
from ..model.networks import DECODER, ENCODER, MemoryCost, Model
from ..output.files import save
from ..pipeline import run_stages
from ..settings import AUTHORS_WAY, PRESETS, Settings
from ..stages.sample import outline_plan
from .meter import Meter, Stage


def _authors(preset: str) -> Settings:
    return replace(PRESETS[preset], **AUTHORS_WAY)


# Random weights may fail the check of `auto`. `once` makes the same check, and goes on.
OURS = {
    "exact": replace(PRESETS["fast"], decode="exact"),
    "fast": replace(PRESETS["fast"], decode="once"),
    "draft": PRESETS["draft"],
    "full": replace(PRESETS["full"], decode="once"),
}
BASELINES = {"baseline fast": _authors("fast"), "baseline full": _authors("full")}


def baseline_of(name: str) -> str:
    return "baseline full" if name.endswith("full") else "baseline fast"


class AuthorsModel(Model):
    """Batches as the authors' program has them: one snippet, its frames, or four to encode."""

    def _batch_size(self, cost: MemoryCost, pixels: int) -> int:
        return {ENCODER: 4, DECODER: 3}.get(cost, 1)


@dataclass(frozen=True)
class Race:
    """What all contenders share."""

    source: Path
    checkpoint: Checkpoint
    device: torch.device
    dtype: torch.dtype
    resolution: int | None
    compiled: bool
    scratch: Path
    cpu_rewrites: bool = True

    def time(self, name: str) -> dict[str, Stage]:
        """Take the source to a saved video in a new process, whose start counts as loading."""
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            return process.submit(self._run, name, time.time()).result()

    def _run(self, name: str, started: float) -> dict[str, Stage]:
        meter = Meter(started, self.device)
        runtime = Runtime(meter.report, self.scratch, device=str(self.device))
        model = assemble(
            self.checkpoint,
            self.device,
            self.dtype,
            tuned=name in OURS,
            cpu_rewrites=self.cpu_rewrites,
        )
        if name in BASELINES:
            model = AuthorsModel(**vars(model))
        elif self.compiled:
            compile_networks(model)
        meter.watch(model)
        outline = outline_plan(open_clip(self.source, runtime=runtime), self.settings(name))
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            save(run_stages(model, outline, runtime).depth, Path(folder, "depth"), runtime=runtime)
        return meter.finish()

    def settings(self, name: str) -> Settings:
        """All get the published dilations and one shot, so that no clip hands one less work."""
        settings = replace((OURS | BASELINES)[name], auto_dilations=False, cuts=())
        return settings.override(resolution=self.resolution)
