"""The nodes in a ComfyUI that runs on a CUDA device, under each of its ways to manage memory."""

import pytest
from server import node
from support import cuda

from rollingdepth import Runtime, estimate
from rollingdepth.output.render import render

FLAGS = ["", "--novram", "--gpu-only", "--disable-dynamic-vram --use-split-cross-attention"]


@cuda
@pytest.mark.parametrize("flags", FLAGS)
def test_a_gpu_gives_the_cpus_depth(start_host, model, flags):
    with start_host(device="cuda", options=flags.split()) as host:
        video = host.base / "input" / "my_video.mp4"
        wanted = render(estimate(video, model, "full", resolution=64)).images(Runtime())
        for precision, tolerance in {"fp32": 5e-3, "auto": 0.02}.items():
            inputs = {"model": ["model", 0], "video": ["video", 0], "preset": "full"}
            graph = {
                "video": node("LoadVideo", file=video.name),
                "model": host.node("RollingDepthLoadModel", precision=precision),
                "depth": host.node("RollingDepth", **inputs, resolution=64),
                "images": host.node("RollingDepthToImages", depth=["depth", 0]),
            }
            (images,) = host.values(graph, images=["images", 0])
            assert images.is_cpu
            assert (images - wanted).abs().mean() < tolerance
