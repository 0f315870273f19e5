"""Footage and depth for tests, made and read without the code under test."""

import json
import shutil
import subprocess
import uuid
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
import torch
import torch.nn.functional as F

from rollingdepth import Runtime, Settings, open_clip
from rollingdepth.core.regions import measure_extents
from rollingdepth.core.shot import Shot
from rollingdepth.core.values import Depth, Origin, Snippets

ROOT = Path(__file__).parents[1]
CHECKPOINT = ROOT / "tests" / "reference" / "checkpoint"

cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def panning(count, width=48, height=32, seed=0):
    """A smooth random picture that drifts a pixel a frame: uint8 [N, H, W, 3]."""
    generator = torch.Generator().manual_seed(seed)
    blobs = torch.rand(1, 3, height // 6 + 2, (width + count) // 6 + 2, generator=generator)
    scene = F.interpolate(blobs, (height, width + count), mode="bicubic")[0].clamp(0, 1)
    scene = (255 * scene).byte().movedim(0, -1)
    return torch.stack([scene[:, n : n + width] for n in range(count)])


def numbered(count, width=32, height=32):
    """Flat frames whose grey is 10 + 4 times their number."""
    return (10 + 4 * torch.arange(count)).byte().view(-1, 1, 1, 1).expand(-1, height, width, 3)


def numbers(pictures):
    return [round((float(np.asarray(picture).mean()) - 10) / 4) for picture in pictures]


def write_video(path, frames, fps=24, codec="libx264", pixels="yuv420p", times=None, setup=None):
    """Write frames, at `times` in milliseconds if given. `setup(container, stream)` adds more."""
    with av.open(str(path), "w") as container:
        options = {"crf": "10", "g": "10"} if codec == "libx264" else {}
        stream = container.add_stream(codec, Fraction(fps), options)
        context = stream.codec_context
        context.height, context.width, context.pix_fmt = *frames[0].shape[:2], pixels
        context.time_base = tick = Fraction(1, 1000) if times else 1 / Fraction(fps)
        if times:
            context.max_b_frames = 0
        if setup:
            setup(container, stream)
        for number, picture in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24")
            frame.pts, frame.time_base = times[number] if times else number, tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def read_video(path, pixels="rgb24"):
    """Return a video's frames and their times in seconds."""
    with av.open(str(path)) as container:
        frames = list(container.decode(video=0))
    return np.stack([f.to_ndarray(format=pixels) for f in frames]), [f.time for f in frames]


def ffmpeg(*arguments, program="ffmpeg"):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    command = [program, "-v", "error", *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True).stdout


def ffprobe(path):
    options = ["-count_frames", "-show_streams", "-show_format", "-of", "json"]
    return json.loads(ffmpeg(*options, path, program="ffprobe"))


def depth_of(maps, clip=None, shots=None):
    """Wrap [N, H, W] maps as Depth, by default of a clip of their own size."""
    clip = clip or open_clip(panning(len(maps), maps.shape[2], maps.shape[1]))
    shots = shots or (Shot(0, len(maps)),)
    extents = measure_extents(maps, shots, Runtime())
    origin = Origin(Settings(resolution=0), "test", "fp32")
    return Depth(clip, shots, maps, extents, uuid.uuid4().hex, origin)


def ramps(count, width=48, height=32):
    """Depth that rises to the right from 0 to 1, and differs a little in each frame and row."""
    x, y = torch.linspace(0, 1, width), torch.linspace(1, 0.9, height)[:, None]
    return torch.stack([x * y * (1 - 0.01 * (n % 10)) for n in range(count)])


def snippets_of(plan, latents):
    """Wrap latents, in the order of the plan's tables, as Snippets."""
    return Snippets(plan, latents, uuid.uuid4().hex, Origin(plan.settings, "test", "fp32"))
