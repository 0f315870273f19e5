"""Jobs that are killed, shared among processes, or long. Each run is a real process."""

import multiprocessing
import os
import random
import re
import socket
import subprocess
import sys
from collections import Counter

import numpy as np
import psutil
import pytest
import torch
from support import CHECKPOINT, ROOT, panning, write_video

from rollingdepth import Runtime, estimate, load_model
from rollingdepth.cli import main
from rollingdepth.core.runtime import Task
from rollingdepth.jobs.chunks import Store
from rollingdepth.model.networks import Model
from rollingdepth.stages import layouts

OPTIONS = ["--model", str(CHECKPOINT), "--device", "cpu", "--resolution", "0", "--format", "npy"]
STEPS = [
    "Encoding frames",
    "Finding shots",
    "Predicting snippets",
    "Checking the decoder",
    "Decoding",
    "Aligning snippets",
    "Merging",
    "Refining: encoding",
    "Refining: step 1 of 2",
    "Refining: step 2 of 2",
    "Refining: decoding",
    "Saving",
]


@pytest.fixture(scope="module")
def processes():
    """Where it can, this starts processes from one that has done the slow imports."""
    if "forkserver" not in multiprocessing.get_all_start_methods():
        return multiprocessing.get_context("spawn")
    context = multiprocessing.get_context("forkserver")
    networks = [
        "diffusers.models.unets.unet_2d_condition",
        "transformers.models.clip.modeling_clip",
    ]
    context.set_forkserver_preload(["rollingdepth.cli.run", "pytest", *networks])
    return context


def run_until(arguments, step, share, log, environment=()):
    """Run the command line, and kill it at a share of a step. Each finished chunk is logged."""
    os.environ.update(environment)
    torch.set_num_threads(1)
    advance, write = Task.advance, Store.write

    def advance_or_die(task, *args):
        advance(task, *args)
        if task.name == step and task.done >= share * task.total:
            psutil.Process().kill()

    def logged_write(store, chunk, values):
        write(store, chunk, values)
        with log.open("a") as file:
            print(store.folder.name, chunk, os.environ.get("RANK", 0), file=file)

    Task.advance, Store.write, layouts.MOST_IN_A_CHUNK = advance_or_die, logged_write, 4
    sys.exit(main(["run", *map(str, arguments), *OPTIONS, "--refine-steps", "2"]))


def exit_codes(processes, *runs):
    started = [processes.Process(target=run_until, args=arguments) for arguments in runs]
    for process in started:
        process.start()
    for process in started:
        process.join(300)
        process.kill()
    return [process.exitcode for process in started]


def chunks_in(log):
    return [line.split() for line in log.read_text().splitlines()]


@pytest.fixture(scope="module")
def uninterrupted(processes, tmp_path_factory):
    """A folder with a clip, its depth, and the log of the chunks that made it."""
    folder = tmp_path_factory.mktemp("whole")
    clip = write_video(folder / "clip.mp4", panning(66))
    assert exit_codes(processes, ([clip, "-o", folder], None, 0, folder / "log")) == [0]
    return folder


def assert_same_result_and_no_leftovers(out, uninterrupted):
    assert np.array_equal(
        np.load(out / "clip_depth.npy"), np.load(uninterrupted / "clip_depth.npy")
    )
    assert sorted(path.name for path in out.iterdir()) == ["clip_depth.npy", "clip_depth.npy.json"]


def test_a_run_that_is_killed_in_every_step_repeats_no_chunk(processes, uninterrupted, tmp_path):
    arguments, log = [uninterrupted / "clip.mp4", "-o", tmp_path / "out"], tmp_path / "log"
    seeded = random.Random(0)
    for step in STEPS:
        assert exit_codes(processes, (arguments, step, seeded.random(), log)) != [0], step
    assert exit_codes(processes, (arguments, None, 0, log)) == [0]
    assert_same_result_and_no_leftovers(tmp_path / "out", uninterrupted)
    ours, whole = ([tuple(x) for x in chunks_in(path)] for path in (log, uninterrupted / "log"))
    assert max(Counter(ours).values()) == 1
    assert set(ours) <= set(whole)


def team_of_two():
    with socket.create_server(("127.0.0.1", 0)) as spare:
        address = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(spare.getsockname()[1])}
    return [address | {"WORLD_SIZE": "2", "RANK": rank, "USE_LIBUV": "0"} for rank in "01"]


def test_two_processes_share_every_step_of_one_clip(processes, uninterrupted, tmp_path):
    arguments, log = [uninterrupted / "clip.mp4", "-o", tmp_path / "out"], tmp_path / "log"
    assert exit_codes(processes, *((arguments, None, 0, log, x) for x in team_of_two())) == [0, 0]
    assert_same_result_and_no_leftovers(tmp_path / "out", uninterrupted)
    assert len(chunks_in(log)) == len(chunks_in(uninterrupted / "log"))
    made = Counter((store, rank) for store, _, rank in chunks_in(log))
    assert all(abs(made[store, "0"] - made[store, "1"]) <= 1 for store, _ in made)


@pytest.mark.skipif(os.name == "nt", reason="gloo there waits out its timeout for a dead process")
@pytest.mark.parametrize("dying", [0, 1])
def test_a_dead_process_ends_the_other_and_one_can_finish(
    processes, uninterrupted, tmp_path, dying
):
    arguments, log = [uninterrupted / "clip.mp4", "-o", tmp_path / "out"], tmp_path / "log"
    steps = ["Decoding" if rank == dying else None for rank in (0, 1)]
    runs = [(arguments, step, 0.5, log, x) for step, x in zip(steps, team_of_two(), strict=True)]
    assert exit_codes(processes, *runs)[1 - dying] == 1
    assert exit_codes(processes, (arguments, None, 0, log)) == [0]
    assert_same_result_and_no_leftovers(tmp_path / "out", uninterrupted)


def test_a_bad_clip_does_not_put_two_processes_out_of_step(processes, uninterrupted, tmp_path):
    (tmp_path / "bad.mp4").write_text("broken")
    other = write_video(tmp_path / "other.mp4", panning(4))
    arguments = [tmp_path / "bad.mp4", uninterrupted / "clip.mp4", other, "-o", tmp_path / "out"]
    runs = [(arguments, None, 0, tmp_path / "log", x) for x in team_of_two()]
    assert exit_codes(processes, *runs) == [1, 1]
    assert sorted(x.name for x in tmp_path.glob("out/*.npy")) == [
        "clip_depth.npy",
        "other_depth.npy",
    ]


@pytest.mark.skipif(os.name == "nt", reason="torch's Windows builds lack torchrun's default store")
def test_torchrun_deals_out_whole_clips_and_shares_the_rest(tmp_path):
    clips = [write_video(tmp_path / f"{name}.mp4", panning(8)) for name in "abc"]
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--standalone"]
    job = ["-m", "rollingdepth", "run", *clips, "-o", tmp_path / "out", *OPTIONS]
    command = [*launch, "--local-addr=127.0.0.1", "--tee=1", *job]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    savers = re.findall(r"(\d)\]:.*(\w)_depth\.npy", done.stdout)
    assert sorted(savers) == [("0", "a"), ("0", "b"), ("1", "c")]


def peak_memory(count, scratch):
    """Return the most RAM of a draft whose UNet and encoder do nothing, as that takes minutes."""

    class Idle(Model):
        def encode(self, pictures, size):
            return (picture[::8, ::8, 0].expand(1, 4, -1, -1) / 255 for picture in pictures)

        def denoise(self, snippets, *_):
            return (snippet[None, :, :4] + 0.1 * snippet[0, 4:] for snippet in snippets)

        def sketch_maps(self, latents, size):
            return (torch.kron(latent[:1], torch.ones(8, 8)) for latent in latents)

    model = load_model(CHECKPOINT, "cpu")
    peaks, process = [0], psutil.Process()
    runtime = Runtime(lambda _: peaks.append(max(peaks.pop(), process.memory_info().rss)), scratch)
    frames = panning(1, 384, 216).expand(count, -1, -1, -1)
    estimate(frames, Idle(**vars(model)), "draft", resolution=0, runtime=runtime)
    return peaks[0]


def test_ram_stays_flat(processes, tmp_path):
    with processes.Pool(1, maxtasksperchild=1) as pool:
        short, long = (pool.apply(peak_memory, (count, tmp_path)) for count in (150, 1200))
    assert long - short < 0.2 * (1200 - 150) * 384 * 216 * 4  # A fifth of the depth in float32.
