"""The CUDA path: on a GPU if there is one, and on tensors without values in any case."""

from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import pytest
import torch
from support import CHECKPOINT, cuda, depth_of, panning, ramps
from torch.fx.experimental import _config as fx_config
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode

from rollingdepth import Look, Runtime, Style, estimate, load_model, open_clip
from rollingdepth.align import adam
from rollingdepth.model import devices, loading, networks
from rollingdepth.model.attention import attend, run_unet
from rollingdepth.model.channels_last import prefers_channels_last
from rollingdepth.output import edges
from rollingdepth.output.adjust import adjust
from rollingdepth.output.render import render
from rollingdepth.stages.fit import fitter

SIZE = (48, 32)


class OneDevice(TorchDispatchMode):
    """Refuses what CUDA refuses: a CPU tensor, other than a scalar, among those of the device."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        flat = [x for arg in args for x in (arg if isinstance(arg, list | tuple) else [arg])]
        assert len({x.device for x in flat if torch.is_tensor(x) and x.ndim}) <= 1, function
        return function(*args, **kwargs or {})


def test_the_device_check_can_fail():
    with OneDevice(), pytest.raises(AssertionError):
        torch.cat([torch.zeros(2, device="meta"), torch.zeros(2)])


@pytest.mark.parametrize("precision", ["fp16", "fp32"])
def test_networks_stay_on_their_device_and_never_read_a_value(monkeypatch, precision):
    """Reading a value would make the host wait for a GPU. On the meta device it raises."""

    def run_with_every_tile(operation, items, size, limits, device, on_overflow):
        batch = torch.stack(list(items)).to(device)
        with OneDevice():
            return [operation(batch, tile) for tile in limits.tiles]

    monkeypatch.setattr(networks, "run_batched", run_with_every_tile)
    monkeypatch.setattr(loading, "prefers_channels_last", lambda _, dtype: dtype == torch.float16)
    model, wide = load_model(CHECKPOINT, "meta", precision), (640, 16)
    results = {
        (2, 4, 2, 80): model.encode(panning(2), wide) + model.encode(ramps(2), wide),
        (2, 16, 640): model.decode(torch.zeros(2, 4, 2, 80), wide),
        (2, 3, 4, 4, 6): model.denoise(torch.zeros(2, 3, 8, 4, 6), SIZE, 3, steps=2),
        (2, 32, 48): model.sketch_maps(torch.zeros(2, 4, 4, 6), SIZE),
    }
    for shape, batches in results.items():
        assert {(x.shape, x.dtype, x.is_meta) for x in batches} == {(shape, torch.float32, True)}


def test_cached_blocks_are_released_when_a_job_first_uses_a_network(monkeypatch, model):
    released = []
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: released.append(True))
    monkeypatch.setattr(networks, "run_batched", lambda *_: [])
    on_a_card = replace(model, device=torch.device("cuda"))
    for job in (on_a_card.fresh(), on_a_card.fresh()):
        for _ in range(3):
            job.encode(panning(1), SIZE)
            job.decode([], SIZE)
    assert len(released) == 4


@pytest.mark.parametrize(("free", "wanted"), [(10**9, "meta"), (100, "cpu")])
def test_adam_runs_on_the_card_only_if_it_fits(monkeypatch, model, free, wanted):
    places = []

    def solve(samples, *_):
        places.append(samples.device.type)
        return torch.ones(len(samples)), torch.zeros(len(samples))

    monkeypatch.setattr(adam, "solve_adam", solve)
    card = replace(model, device=torch.device("meta"), free_memory=lambda: free)
    monkeypatch.setattr("rollingdepth.stages.co_align.fitter", lambda x, _: fitter(x, card))
    estimate(panning(5), model, resolution=0, solver="adam")
    assert places == [wanted]


def test_edges_stay_on_their_device():
    with OneDevice(), fx_config.patch(meta_nonzero_assume_all_nonzero=True):
        smooth = torch.zeros(70, 100, device="meta")
        picture = torch.zeros(70, 100, 3, dtype=torch.uint8, device="meta")
        for method in (edges.guided, edges.hard):
            assert method(smooth, picture, SIZE).shape == smooth.shape


@pytest.mark.parametrize(
    ("name", "major", "dtype"),
    [
        ("NVIDIA GeForce RTX 3060", 8, torch.float16),
        ("Tesla T4", 7, torch.float16),
        ("NVIDIA GeForce GTX 1660 Ti", 7, torch.float32),
        ("Quadro T2000", 7, torch.float32),
        ("NVIDIA GeForce GTX 1080", 6, torch.float32),
    ],
)
def test_precision_by_card(monkeypatch, name, major, dtype):
    card = SimpleNamespace(name=name, major=major)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: card)
    assert devices.choose_dtype("auto", torch.device("cuda")) == dtype


@pytest.mark.parametrize(
    ("major", "hip", "dtype", "wanted"),
    [
        (7, None, torch.float16, True),
        (8, None, torch.bfloat16, True),
        (8, None, torch.float32, False),
        (6, None, torch.float16, False),
        (11, "6.4", torch.float16, False),
    ],
)
def test_layout_by_card(monkeypatch, major, hip, dtype, wanted):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (major, 0))
    monkeypatch.setattr(torch.version, "hip", hip)
    assert prefers_channels_last(torch.device("cuda"), dtype) == wanted


@pytest.mark.parametrize(("has_fp16", "dtype"), [(True, torch.float16), (False, torch.float32)])
def test_intel_cards(monkeypatch, has_fp16, dtype):
    card = SimpleNamespace(has_fp16=has_fp16, total_memory=12_000)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.xpu, "is_available", lambda: True)
    monkeypatch.setattr(torch.xpu, "get_device_properties", lambda _: card)
    monkeypatch.setattr(torch.xpu, "memory_allocated", lambda _: 2_000)
    monkeypatch.setattr(torch, "empty", lambda _, device: SimpleNamespace(device=device))
    device = torch.device(devices.choose_device("auto"))
    assert (device.type, devices.free_memory(device)) == ("xpu", 10_000)
    assert devices.choose_dtype("auto", device) == dtype


@cuda
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
def test_cuda_attention_is_the_same_without_a_fused_kernel(dtype):
    tokens = torch.randn(3, 1, 5, 1000, 64, generator=torch.Generator().manual_seed(0))
    fused = attend(*tokens.to("cuda", dtype))
    with sdpa_kernel(SDPBackend.MATH):
        torch.testing.assert_close(attend(*tokens.to("cuda", dtype)), fused, atol=2e-3, rtol=0)


@cuda
@pytest.mark.parametrize(
    ("precision", "tolerance"), [("fp32", 5e-3), ("fp16", 0.02), ("bf16", 0.05)]
)
@pytest.mark.parametrize("decode", ["exact", "once", "sketch"])
def test_cuda_agrees_with_the_cpu(model, precision, tolerance, decode):
    options = {"resolution": 0, "refine_steps": 2, "decode": decode}
    ours = estimate(panning(20), CHECKPOINT, device="cuda", precision=precision, **options).maps[:]
    assert (ours - estimate(panning(20), model, **options).maps[:]).abs().mean() < tolerance


@cuda
@torch.no_grad()
def test_cuda_compiles_each_network_without_a_break():
    model = load_model(CHECKPOINT, "cuda", "fp16")
    unet, vae, context = (x.cuda() for x in (model.unet, model.vae, model.context.half()))
    whole = partial(torch.compile, backend="eager", fullgraph=True)
    pictures = panning(3).movedim(-1, 1).to("cuda", torch.float16) / 255
    latents = whole(vae.encoder)(pictures)[:, :4]
    torch.testing.assert_close(whole(vae.decoder)(latents), vae.decoder(latents))
    inputs = latents[None], latents[None], 999, context
    torch.testing.assert_close(run_unet(whole(unet), *inputs), run_unet(unet, *inputs))


@cuda
def test_cuda_meets_the_recorded_output(expected):
    options = {"device": "cuda", "resolution": 0, "dilations": "1 3 6"}
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        maps = estimate(expected["frames"], CHECKPOINT, "paper", **options).maps[:]
    assert (2 * maps - 1 - expected["refined"]).abs().mean() < 2e-4


@cuda
@pytest.mark.parametrize("kind", ["smooth", "guided", "hard"])
def test_cuda_renders_as_the_cpu_does(kind):
    depth = adjust(depth_of(ramps(2), open_clip(panning(2, 99, 65))), Look(edges=kind), Runtime())
    rendering = render(depth, Style("turbo", side_by_side=True))
    assert (
        rendering.images(Runtime(device="cuda")) - rendering.images(Runtime())
    ).abs().mean() < 2e-3


@cuda
def test_gpu_memory_does_not_grow_with_the_clip():
    model, peaks = load_model(CHECKPOINT, "cuda"), []
    for count in (100, 400):
        torch.cuda.reset_peak_memory_stats()
        estimate(panning(count, 384, 256), model, resolution=0)
        peaks.append(torch.cuda.max_memory_allocated())
    assert peaks[1] < 1.1 * peaks[0]
