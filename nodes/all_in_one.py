"""The node that runs every stage."""

from __future__ import annotations

from typing import Any

from comfy_api.latest import Input, io
from torch import Tensor

from ..rollingdepth.core.clip import DEFAULT_FPS
from ..rollingdepth.output.render import render
from ..rollingdepth.pipeline import run_stages
from ..rollingdepth.settings import DEFAULT_PRESET, PRESETS, from_preset
from ..rollingdepth.stages.sample import outline_plan
from ..rollingdepth.stages.summary import depth_text, plan_text
from .host import host_runtime, report
from .jobs import JobNode, job_folder
from .loader import Loaded
from .sockets import (
    CATEGORY,
    depth_output,
    detection_inputs,
    footage_inputs,
    fps_input,
    model_input,
    number_input,
    seed_input,
)
from .video import DepthVideo, clip_from


class AllInOne(JobNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="RollingDepth",
            display_name="RollingDepth",
            category=CATEGORY,
            description="Flicker-free depth for a video of any length.",
            search_aliases=["video depth", "depth map", "depth estimation", "marigold"],
            has_intermediate_output=True,
            inputs=[
                model_input(),
                *footage_inputs(),
                io.Combo.Input(
                    "preset",
                    list(PRESETS),
                    default=DEFAULT_PRESET,
                    tooltip="fast suits most work. draft is quicker and softer. full adds detail "
                    "at several times the cost. paper is the authors' exact computation.",
                ),
                seed_input(),
                fps_input(),
                number_input(
                    "resolution",
                    "The longer side that the model works at. -1 takes the preset's; 0 keeps the "
                    "clip's size.",
                    default=-1,
                    min=-1,
                    advanced=True,
                ),
                *detection_inputs(),
            ],
            outputs=[depth_output(), io.Video.Output("video", tooltip="Grey; near is white.")],
        )

    @classmethod
    def execute(
        cls,
        model: Loaded,
        video: Input.Video | None = None,
        images: Tensor | None = None,
        fps: float = DEFAULT_FPS,
        resolution: int = -1,
        **options: Any,
    ) -> io.NodeOutput:
        settings = from_preset(resolution=None if resolution < 0 else resolution, **options)
        outline = outline_plan(clip_from(video, images, fps), settings)
        networks = model.for_job(settings.precision)
        plan, depth = run_stages(networks, outline, host_runtime(), job_folder())
        text = f"{plan_text(plan, networks.dtype)}\n{depth_text(depth)}"
        return io.NodeOutput(
            depth, DepthVideo(render(depth)), ui=report(text, notes=depth.all_notes())
        )
