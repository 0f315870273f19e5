"""Each rewrite for speed equals the stock layer that it replaces."""

import pytest
import torch
import torch.nn.functional as F
from diffusers import AutoencoderKL
from hypothesis import given
from hypothesis import strategies as st
from support import CHECKPOINT, panning
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from rollingdepth.core.sizes import resize_maps
from rollingdepth.model.attention import attend, run_unet
from rollingdepth.model.channels_last import OffsetGroupNorm, use_channels_last
from rollingdepth.model.checkpoint import find_checkpoint
from rollingdepth.model.folding import FoldedUpsample, fold_decoder
from rollingdepth.model.loading import assemble, load_model
from rollingdepth.model.networks import Model
from rollingdepth.model.widening import InFloat32
from rollingdepth.model.winograd import WinogradConv
from rollingdepth.shots.matching import shrink

SHAPES = st.tuples(st.integers(1, 3), st.just(5), st.integers(1, 19), st.integers(1, 19))


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


@pytest.fixture(scope="module")
def conv():
    layer = nn.Conv2d(5, 37, 3, padding=1).requires_grad_(False)
    layer.load_state_dict({"weight": noise(37, 5, 3, 3) / 7, "bias": noise(37)})
    return layer


@given(SHAPES)
def test_folded_upsampling(conv, shape):
    wanted = conv(F.interpolate(noise(*shape), scale_factor=2))
    torch.testing.assert_close(FoldedUpsample(conv)(noise(*shape)), wanted)


@given(SHAPES, st.sampled_from([1, 12, 1000]), st.sampled_from([1, 160, 1000]))
def test_winograd(conv, shape, tiles, kernels):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("rollingdepth.model.winograd.STRIP_TILES", tiles)
        patch.setattr("rollingdepth.model.winograd.BLOCK_KERNELS", kernels)
        result = WinogradConv(conv)(noise(*shape))
    torch.testing.assert_close(result, conv(noise(*shape)), atol=2e-5, rtol=0)


def test_the_folded_decoder(model):
    wanted = find_checkpoint(CHECKPOINT).load_vae().decode(noise(2, 4, 3, 5)).sample
    torch.testing.assert_close(model.vae.decode(noise(2, 4, 3, 5)).sample[:, 0], wanted.mean(1))


@given(SHAPES, st.sampled_from([1, 2, 5]), st.sampled_from([0.01, 1, 5000]))
def test_group_norm_with_channels_last(shape, groups, magnitude):
    """The real VAE's maps reach the thousands, whose squares half precision cannot hold."""
    weight, bias, offset = noise(3, 20).half()
    stock = nn.GroupNorm(groups, 20).half()
    stock.load_state_dict({"weight": weight, "bias": bias})
    offset = magnitude * offset
    x = magnitude * noise(shape[0], 20, *shape[2:])
    x = x.to(torch.float16, memory_format=torch.channels_last)
    whole = x.double() + offset.double()[:, None, None]
    wanted = F.group_norm(whole, groups, weight.double(), bias.double())
    result = OffsetGroupNorm(stock, offset)(x)
    assert result.is_contiguous(memory_format=torch.channels_last)
    torch.testing.assert_close(result.double(), wanted, atol=0.01, rtol=0)


def test_group_norm_of_a_flat_picture():
    x = torch.full((1, 4, 37, 41), 77.7)
    result = OffsetGroupNorm(nn.GroupNorm(2, 4, eps=1e-6), torch.zeros(4))(x)
    torch.testing.assert_close(result, torch.zeros_like(x), atol=0.02, rtol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_the_vae_with_channels_last(dtype):
    stock, ours = (find_checkpoint(CHECKPOINT).load_vae(dtype) for _ in range(2))
    fold_decoder(ours)
    use_channels_last(ours)
    pictures, latents = noise(2, 3, 24, 40), noise(2, 4, 3, 5)
    tolerance = {"atol": 2e-5 if dtype == torch.float32 else 5e-3, "rtol": 0}
    with InFloat32():
        encoded = (vae.encode(pictures).latent_dist.mean for vae in (ours, stock))
        torch.testing.assert_close(*encoded, **tolerance)
        decoded = (vae.decode(latents).sample.mean(1) for vae in (ours, stock))
        torch.testing.assert_close(*decoded, **tolerance)


@pytest.mark.parametrize("size", [(5, 7), (6, 7), (6, 10), (8, 16)])
def test_the_folded_unet(model, size):
    inputs = *noise(2, 2, 3, 4, *size), 499, model.context
    wanted = run_unet(find_checkpoint(CHECKPOINT).load_unet(), *inputs)
    torch.testing.assert_close(run_unet(model.unet, *inputs), wanted)


def test_the_unet_never_multiplies_frame_by_frame(model):
    with FlopCounterMode(display=False) as counter:
        run_unet(model.unet, *noise(2, 2, 3, 4, 6, 8), 499, model.context)
    operations = counter.get_flop_counts()["Global"]
    assert torch.ops.aten.addmm in operations
    assert torch.ops.aten.bmm not in operations


@given(st.integers(1, 600), st.integers(1, 40))
def test_attention_in_blocks(queries, keys):
    query, (key, value) = noise(2, 3, queries, 8), noise(2, 2, 3, keys, 8)
    wanted = (query @ key.mT / 8**0.5).softmax(-1) @ value
    with sdpa_kernel(SDPBackend.MATH):
        torch.testing.assert_close(attend(query, key, value), wanted)


def test_the_vaes_attention():
    ours, stock = (
        find_checkpoint(CHECKPOINT).load_vae(),
        AutoencoderKL.from_pretrained(CHECKPOINT / "vae"),
    )
    torch.testing.assert_close(*(vae.decode(noise(2, 4, 3, 5)).sample for vae in (ours, stock)))


def test_attention_compiles_without_a_break():
    compiled = torch.compile(attend, backend="eager", fullgraph=True)
    torch.testing.assert_close(compiled(*noise(3, 1, 2, 9, 8)), attend(*noise(3, 1, 2, 9, 8)))


def test_the_cpus_own_rewrites_can_be_left_out():
    checkpoint, cpu = find_checkpoint(CHECKPOINT), torch.device("cpu")
    for wanted in (True, False):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("rollingdepth.model.winograd.LEAST_CHANNELS", 1)
            vae = assemble(checkpoint, cpu, torch.float32, cpu_rewrites=wanted).vae
        kinds = {type(layer) for layer in vae.modules()}
        assert (WinogradConv in kinds, FoldedUpsample in kinds) == (wanted, True)


def test_only_recurring_batches_are_compiled_and_they_give_the_same_result(model, monkeypatch):
    graphs = []

    def backend(graph, inputs):  # Traced, but with no C++ compiler.
        graphs.append({len(x) for x in inputs if x.shape[-2:] in [(4, 6), (32, 48)]})
        return graph

    def run(model, count):
        size = (48, 32)
        latents = torch.cat(list(model.encode(panning(count), size)))
        snippets = latents[:, None].repeat(1, 3, 2, 1, 1)
        depth = torch.cat(list(model.denoise(snippets, size, 3, steps=1)))
        return torch.cat(list(model.decode(depth[:, 0], size)))

    monkeypatch.setattr(Model, "_batch_size", lambda *_: 2)
    compiled = load_model(CHECKPOINT, "cpu", compiled=True)
    with torch.compiler.set_stance(force_backend=backend):
        run(compiled, 5)
        assert not graphs
        torch.testing.assert_close(run(compiled, 7), run(model, 7))
    assert graphs == [{2}, {3 * 2}, {2}]  # The encoder, the UNet and the decoder, once each.


@given(SHAPES, st.integers(0, 30), st.integers(0, 30))
def test_enlarging_by_columns(shape, taller, wider):
    maps, size = noise(shape[0], *shape[2:]), (shape[2] + taller, shape[3] + wider)
    wanted = F.interpolate(maps[:, None], size, mode="bilinear")[:, 0]
    torch.testing.assert_close(resize_maps(maps, size[::-1]), wanted)


@given(SHAPES, st.integers(1, 6))
def test_shrinking_by_sparse_matrices(shape, side):
    images = noise(*shape)
    # After each pixel is repeated, every cell covers a whole number of them.
    wanted = F.avg_pool2d(torch.kron(images, torch.ones(side, side)), shape[2:])
    torch.testing.assert_close(torch.from_numpy(shrink(images.numpy(), side)), wanted)
