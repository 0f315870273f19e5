"""What the model does when memory runs out or half precision overflows."""

from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import CHECKPOINT, panning

from rollingdepth import UserError, estimate, load_model
from rollingdepth.model import batching
from rollingdepth.model.batching import Limits, run_batched

CPU = torch.device("cpu")
SIZE = (48, 32)


def noise(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def joined(batches):
    return torch.cat(list(batches))


def limit_memory(layer, values):
    """Make a layer fail on larger inputs. Returns the list of the shapes that it is given."""
    shapes = []

    def check(_, inputs):
        shapes.append(inputs[0].shape)
        if inputs[0].numel() > values:
            raise torch.OutOfMemoryError

    layer.register_forward_pre_hook(check)
    return shapes


@pytest.fixture
def tight():
    return load_model(CHECKPOINT, "cpu")


@given(st.integers(0, 20), st.integers(1, 8), st.integers(1, 8), st.integers(0, 25))
def test_every_item_comes_out_once_and_in_order(count, size, fitting, overflowing):
    def operation(batch, _):
        if len(batch) > fitting:
            raise RuntimeError("CUDA error: out of memory")
        return batch.masked_fill(batch == overflowing, torch.inf)

    def redo(items):
        return (item[None] for item in items)

    items = torch.arange(float(count))
    results = run_batched(operation, items, size, Limits((0,)), CPU, redo)
    assert [value for batch in results for value in batch.tolist()] == items.tolist()


def test_a_smaller_batch_is_remembered_until_the_next_job(model, tight, caplog):
    shapes = limit_memory(tight.unet.conv_in, 2 * 3 * 8 * 4 * 6)
    snippets = noise(8, 3, 8, 4, 6)
    wanted = joined(model.denoise(snippets, SIZE, 3, 1))
    for _ in range(2):
        torch.testing.assert_close(joined(tight.denoise(snippets, SIZE, 3, 1)), wanted)
    assert [shape[0] // 3 for shape in shapes] == [8, 4, *[2] * 8]
    assert len(caplog.records) == 2 and not tight.notes
    joined(tight.fresh().denoise(snippets, SIZE, 3, 1))
    assert shapes[10][0] == 8 * 3


def test_out_of_memory_at_one_frame_tiles_the_vae(model, tight):
    limit_memory(tight.vae.encoder.conv_in, 3 * 256 * 64)
    limit_memory(tight.vae.decoder.conv_in, 4 * 32 * 8)
    frames, size = panning(2, 600, 64), (600, 64)
    tiled, whole = (joined(m.decode(joined(m.encode(frames, size)), size)) for m in (tight, model))
    assert torch.corrcoef(torch.stack([tiled.flatten(), whole.flatten()]))[0, 1] > 0.8
    assert "tiles" in tight.notes[0] and not tight.vae.use_tiling


def test_a_card_that_would_spill_without_failing_gets_tiles_at_once(tight, caplog):
    shapes = limit_memory(tight.vae.encoder.conv_in, 10**9)
    tight = replace(tight, free_memory=lambda: 10**6)
    joined(tight.encode(panning(1, 48, 32), SIZE))
    assert not tight.notes  # It is smaller than a tile.
    for _ in range(2):
        joined(tight.encode(panning(1, 600, 64), (600, 64)))
    assert [shape[3] for shape in shapes[1:]] == [512, 216] * 2
    assert len(caplog.records) == 1


@pytest.mark.parametrize("layer", ["encoder", "decoder"])
def test_work_that_is_reused_keeps_its_note_on_tiles(model, tight, tmp_path, layer):
    limit_memory(
        getattr(tight.vae, layer).conv_in, {"encoder": 3 * 256 * 16, "decoder": 256}[layer]
    )
    frames, options = panning(3, 600, 16), {"resolution": 0, "refine_steps": 1}
    assert not estimate(frames, model, **options).all_notes()
    for networks in (tight, model):
        (note,) = estimate(frames, networks, job_folder=tmp_path, **options).all_notes()
        assert "tiles" in note


def test_work_that_is_reused_keeps_its_precision(tmp_path):
    half = load_model(CHECKPOINT, "cpu", "fp16")
    half.unet.conv_in.weight.fill_(30_000)
    first, again = (estimate(panning(3), half, resolution=0, job_folder=tmp_path) for _ in "12")
    assert again.origin == first.origin
    assert again.origin.precision == "fp16+fp32" and "UNet" in again.origin.notes[0]


def test_large_frames_are_encoded_in_smaller_batches(model):
    def batch(side):
        frames = torch.zeros(1, 1, 1, 3).byte().expand(9, side, side, 3)
        return len(next(model.encode(frames, (16, 16))))

    assert (batch(16), batch(550)) == (9, 3)


def test_out_of_memory_for_good_names_the_remedy(tight):
    limit_memory(tight.unet.conv_in, 0)
    with pytest.raises(UserError, match="lower the resolution"):
        estimate(panning(3), tight, resolution=0)


def test_a_failure_to_pin_ram_falls_back_to_ordinary_ram(monkeypatch):
    def empty(*args, pin_memory=False, **kwargs):
        if pin_memory:
            raise RuntimeError("CUDA error: out of memory")
        return torch.zeros(*args, **kwargs)

    def stack(*args, real=torch.stack, **kwargs):
        return type("Staying", (), {"to": lambda *_, **__: real(*args, **kwargs)})()

    monkeypatch.setattr(batching.torch, "empty", empty)
    monkeypatch.setattr(batching.torch, "stack", stack)  # There may be no GPU to move to.
    limits = Limits((0,))
    results = run_batched(lambda x, _: x + 1, torch.ones(4), 4, limits, torch.device("cuda"), None)
    assert [batch.tolist() for batch in results] == [[2] * 4] and limits == Limits((0,))


RUNS = {
    "VAE encoder": ("vae.encoder.conv_in", lambda m: m.encode(panning(3), SIZE)),
    "VAE decoder": ("vae.decoder.conv_in", lambda m: m.decode(noise(3, 4, 4, 6), SIZE)),
    "UNet": ("unet.conv_in", lambda m: m.denoise(noise(2, 3, 8, 4, 6), SIZE, 3, 1)),
}


@pytest.mark.parametrize("network", RUNS)
def test_overflow_is_redone_in_fp32_and_said_once(network, tight, caplog):
    half, (layer, run) = load_model(CHECKPOINT, "cpu", "fp16"), RUNS[network]
    part, _, name = layer.partition(".")
    for each in (half, tight):
        getattr(each, part).get_submodule(name).weight.fill_(30_000)
    assert half.precision_used == "fp16"
    for _ in range(2):
        torch.testing.assert_close(joined(run(half)), joined(run(tight)), atol=0.01, rtol=0)
    assert half.precision_used == "fp16+fp32"
    assert list(half.notes) == caplog.messages and network in half.notes[0]
    assert getattr(half, part).dtype == torch.float16


@pytest.mark.parametrize("precision", ["fp16", "fp32"])
def test_values_that_are_not_numbers_even_in_fp32_stop_the_job(precision):
    broken = load_model(CHECKPOINT, "cpu", precision)
    broken.unet.conv_in.weight.fill_(torch.nan)
    with pytest.raises(UserError, match="UNet gave values that are not numbers, even in fp32"):
        estimate(panning(3), broken, resolution=0)
