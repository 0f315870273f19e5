"""The memory that full-size networks need, counted on tensors without values."""

import weakref
from contextlib import contextmanager

import pytest
import torch
import torch.nn.functional as F
from diffusers import AutoencoderKL, UNet2DConditionModel
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode

from rollingdepth import Runtime, open_clip
from rollingdepth.bench.stand_ins import PUBLISHED_UNET, PUBLISHED_VAE
from rollingdepth.model import networks
from rollingdepth.model.attention import PictureAttention, join_frames, run_unet
from rollingdepth.model.channels_last import use_channels_last
from rollingdepth.model.folding import fold_decoder
from rollingdepth.model.sketch import SketchDecoder
from rollingdepth.settings import PRESETS
from rollingdepth.stages import budget
from rollingdepth.stages.sample import sample

WIDTH, HEIGHT = 768, 432


class Peak(TorchDispatchMode):
    """The most bytes that tensors made in this mode hold at one time."""

    def __init__(self):
        super().__init__()
        self.live, self.bytes = weakref.WeakKeyDictionary(), 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        for x in result if isinstance(result, tuple) else [result]:
            if torch.is_tensor(x) and not function.is_view:
                self.live[x.untyped_storage()] = x.untyped_storage().nbytes()
        self.bytes = max(self.bytes, sum(self.live.values()))
        return result


@contextmanager
def without_values(kernel="fused"):
    with pytest.MonkeyPatch.context() as patch, torch.device("meta"), torch.no_grad():
        if kernel == "fused":  # It never holds its matrix.
            patch.setattr(F, "scaled_dot_product_attention", lambda query, *_, **__: query.clone())
        with sdpa_kernel(SDPBackend.MATH):
            yield


@pytest.fixture(scope="module", params=["channels first", "channels last"])
def full_size(request):
    with without_values():
        vae = AutoencoderKL(**PUBLISHED_VAE)
        unet = UNet2DConditionModel(**PUBLISHED_UNET)
        fold_decoder(vae)
        if request.param == "channels last":
            use_channels_last(vae)
        join_frames(unet)
        vae.set_attn_processor(PictureAttention())
        return unet.half(), vae.half(), SketchDecoder().half()


def test_the_weights_are_as_budgeted(full_size):
    counts = [sum(x.numel() for x in network.parameters()) for network in full_size[:2]]
    assert counts == pytest.approx([budget.UNET_PARAMETERS, budget.VAE_PARAMETERS], rel=0.01)


def values_per_pixel(full_size, name, kernel):
    """Count a network's peak on three frames in fp16."""
    unet, vae, sketcher = full_size
    with without_values(kernel):
        latents = torch.zeros(3, 4, HEIGHT // 8, WIDTH // 8).half()
        context = torch.zeros(1, 2, 1024).half()
        jobs = {
            "ENCODER": lambda: vae.encode(torch.zeros(3, 3, HEIGHT, WIDTH).half()),
            "DECODER": lambda: vae.decode(latents),
            "SKETCH": lambda: sketcher(latents),
            "UNET": lambda: run_unet(unet, latents[None], latents[None], 1, context),
        }
        with Peak() as peak:
            jobs[name]()
    return peak.bytes / 2 / (3 * WIDTH * HEIGHT)


@pytest.mark.parametrize("name", ["ENCODER", "DECODER", "SKETCH", "UNET"])
def test_memory_costs_leave_room_for_the_kernels_own_buffers(full_size, name):
    counted = values_per_pixel(full_size, name, "fused")
    assert 1.5 * counted < getattr(networks, name).values_per_pixel < 5 * counted


@pytest.mark.parametrize("name", ["DECODER", "UNET"])
def test_memory_costs_hold_without_a_fused_kernel(full_size, name):
    assert values_per_pixel(full_size, name, "maths") < getattr(networks, name).values_per_pixel


def test_unsplit_attention_would_not_fit(full_size, monkeypatch):
    monkeypatch.setattr("rollingdepth.model.attention.QUERY_BLOCK", 10**9)
    assert values_per_pixel(full_size, "UNET", "maths") > 10 * networks.UNET.values_per_pixel


@pytest.mark.parametrize(("preset", "card"), [("fast", 6e9), ("full", 8e9)])
def test_presets_fit_their_cards_even_for_square_footage(preset, card):
    plan = sample(open_clip(torch.zeros(1, 8, 8, 3)), PRESETS[preset], Runtime())
    assert budget.gpu_bytes(plan, torch.float16) < 0.85 * card  # The desktop takes some.
