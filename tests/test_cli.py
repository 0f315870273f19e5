"""`rollingdepth run` and `plan`, as they are typed."""

import _thread
import json
import re
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from support import CHECKPOINT, ROOT, panning, read_video, write_video

from rollingdepth import Runtime, estimate, save
from rollingdepth.cli import main
from rollingdepth.cli.background import Background
from rollingdepth.pipeline import run_plan

MODEL = ["--model", str(CHECKPOINT), "--device", "cpu", "--resolution", "32"]


@pytest.fixture(autouse=True)
def in_a_folder_with_clips(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate("abc"):
        write_video(f"{name}.mp4", panning(8, seed=seed))


def run(words):
    return main(["run", "-o", "out", *MODEL, *words.split()])


def test_the_command_line_and_python_agree(model):
    assert run("a.mp4 --format mp4 NPY --seed 3 --resolution 0 --dilations [1,2]") == 0
    wanted = estimate("a.mp4", model, seed=3, resolution=0, dilations=(1, 2))
    assert np.allclose(np.load("out/a_depth.npy"), wanted.maps, atol=1e-6)
    frames, times = read_video("out/a_depth.mp4")
    assert (frames.shape, times) == ((8, 32, 48, 3), read_video("a.mp4")[1])


def test_an_image_with_adjustments():
    Image.fromarray(panning(1, 33, 21)[0].numpy()).save("photo.JPG")
    run("photo.JPG --format npy")
    plain = np.load("out/photo_depth.npy")
    run("photo.JPG --format npy --overwrite --near 0.5 --invert")
    assert plain.shape == (1, 21, 33)
    assert np.allclose(np.load("out/photo_depth.npy"), 1 - 2 * plain, atol=1e-5)


def test_many_clips_go_on_past_a_bad_one_and_skip_what_is_done(tmp_path, capsys):
    (tmp_path / "b.mp4").write_text("broken")
    assert run("a.mp4 b.mp4 c.mp4") == 1
    assert "Error in b.mp4" in capsys.readouterr().err
    made = {path: path.stat().st_mtime_ns for path in tmp_path.glob("out/*.mp4")}
    assert sorted(path.name for path in made) == ["a_depth.mp4", "c_depth.mp4"]
    write_video("b.mp4", panning(3))
    assert run("a.mp4 b.mp4 c.mp4") == 0
    assert all(path.stat().st_mtime_ns == stamp for path, stamp in made.items())
    assert (tmp_path / "out" / "b_depth.mp4").exists()


def hold_up_saving(monkeypatch, in_second_clip):
    """Keep the first clip from being saved until the model has begun the second."""
    plans, begun = [], threading.Event()

    def watched(model, plan, runtime):
        plans.append(plan)
        if len(plans) == 2:
            begun.set()
            in_second_clip()
        return run_plan(model, plan, runtime)

    def late(*args, **options):
        assert begun.wait(60)
        return save(*args, **options)

    monkeypatch.setattr("rollingdepth.cli.run.run_plan", watched)
    monkeypatch.setattr("rollingdepth.cli.run.save", late)


def test_a_clip_is_saved_while_the_next_is_estimated(model, monkeypatch):
    hold_up_saving(monkeypatch, lambda: None)
    assert run("a.mp4 b.mp4 c.mp4 --format npy --resolution 0") == 0
    for name in "abc":
        wanted = estimate(f"{name}.mp4", model, resolution=0).maps
        assert np.allclose(np.load(f"out/{name}_depth.npy"), wanted, atol=1e-6)


def test_cancelling_the_next_clip_keeps_the_last(monkeypatch):
    hold_up_saving(monkeypatch, lambda: signal.raise_signal(signal.SIGINT))
    assert run("a.mp4 b.mp4") == 130
    assert sorted(path.name for path in Path("out").iterdir()) == [
        "a_depth.mp4",
        "a_depth.mp4.json",
    ]
    assert len(read_video("out/a_depth.mp4")[0]) == 8


def test_a_failure_to_save_names_its_own_clip(monkeypatch, capsys):
    def taken(depth, base, *args, **options):
        Path("out/a_depth.mp4").touch()
        return save(depth, base, *args, **options)

    monkeypatch.setattr("rollingdepth.cli.run.save", taken)
    assert run("a.mp4 b.mp4") == 1
    assert re.findall(r"Error in (\S+):", capsys.readouterr().err) == ["a.mp4"]
    assert Path("out/b_depth.mp4").exists()


def test_cancelling_a_wait_stops_the_background_job():
    done = []

    def work(runtime):
        for _ in runtime.task("Saving", 600).track(range(600)):
            time.sleep(0.1)
        done.append(True)

    runtime = Runtime(lambda task: task.done == 2 and _thread.interrupt_main())
    with pytest.raises(KeyboardInterrupt), Background(runtime) as background:
        background.start(work)
    assert not done


def test_a_result_of_other_settings_is_neither_kept_silently_nor_replaced(tmp_path, capsys):
    run("a.mp4")
    before = (tmp_path / "out" / "a_depth.mp4").read_bytes()
    assert run("a.mp4 --seed 1") == 1
    assert "--overwrite" in capsys.readouterr().err
    assert (tmp_path / "out" / "a_depth.mp4").read_bytes() == before


def test_two_processes_share_the_clips(tmp_path):
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--standalone"]
    clips = [tmp_path / f"{name}.mp4" for name in "abc"]
    job = ["-m", "rollingdepth", "run", *clips, "-o", tmp_path / "out", *MODEL]
    done = subprocess.run(
        [*launch, "--local-addr=127.0.0.1", "--tee=1", *job],
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    saved = [line for line in done.stdout.splitlines() if line.endswith("_depth.mp4")]
    assert sorted((line[-11], line.partition("]")[0][-1]) for line in saved) == [
        *zip("abc", "010", strict=True)
    ]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("nothing.mp4", "does not exist"),
        ("a.mp4 --dilations 1.5", "whole numbers"),
        ("a.mp4 --cuts 99", "from 1 to 7"),
        ("a.mp4 --model out", "not a checkpoint"),
        ("a.mp4 --device cuda:99", "not available"),
        ("a.mp4 --resolution 99999", "4,096"),
        ("a.mp4 a.MOV", "rename one"),
        ("a.mp4 -o b.mp4", "Cannot write"),
    ],
)
def test_mistakes_get_one_line(capsys, words, cause):
    assert run(words) == 1
    assert cause in capsys.readouterr().err.splitlines()[-1]


def test_plan_needs_no_model(capsys):
    write_video("edit.mp4", torch.cat([panning(30, 96, 64), panning(20, 96, 64, seed=1)]), 25)
    assert main(["plan", "edit.mp4", "--json", "--dilations", "1", "5", "--model", "none"]) == 0
    figures = json.loads(capsys.readouterr().out)
    wanted = {"frames": 50, "width": 96, "height": 64, "fps": 25, "shots": [[0, 30], [30, 50]]}
    assert wanted.items() <= figures.items()
    assert figures["snippets"] == (28 + 20) + (18 + 10)
