"""`rollingdepth run` and `plan`, as they are typed."""

import json
import os
import re
import shutil
import sys
from dataclasses import make_dataclass
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from support import CHECKPOINT, panning, read_video, write_video

from rollingdepth import estimate, open_clip
from rollingdepth.cli import main
from rollingdepth.cli.inputs import open_input
from rollingdepth.settings import PRESETS, Settings

MODEL = ["--model", str(CHECKPOINT), "--device", "cpu", "--resolution", "32"]
pytestmark = pytest.mark.usefixtures("in_a_folder_with_clips")


def run(words):
    return main(["run", "-o", "out", *MODEL, *words.split()])


def test_the_command_line_and_python_agree(model):
    assert run("a.mp4 --format mp4 NPY --seed 3 --resolution 0 --dilations [1,2]") == 0
    wanted = estimate("a.mp4", model, seed=3, resolution=0, dilations=(1, 2))
    assert np.allclose(np.load("out/a_depth.npy"), wanted.maps[:], atol=1e-6)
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


@pytest.mark.parametrize("error", [PermissionError("No entry"), KeyError("a bug")])
def test_no_error_in_one_clip_ends_the_batch(monkeypatch, capsys, error):
    def open_all_but_a(item, *others):
        if item.name == "a":
            raise error
        return open_input(item, *others)

    monkeypatch.setattr("rollingdepth.cli.opener.open_input", open_all_but_a)
    assert run("a.mp4 b.mp4") == 1
    assert re.findall(r"Error in (\S+):", capsys.readouterr().err) == ["a.mp4"]
    assert sorted(path.name for path in Path("out").iterdir()) == [
        "b_depth.mp4",
        "b_depth.mp4.json",
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
def test_a_name_that_is_not_utf_8_does_not_end_the_batch():
    shutil.copy("a.mp4", name := os.fsdecode(b"caf\xe9.mp4"))
    run(f"{name} b.mp4")
    assert Path("out/b_depth.mp4").exists()


def test_an_input_is_never_replaced(capsys):
    before = Path("b.mp4").rename("a_depth.mp4").read_bytes()
    assert run("a.mp4 a_depth.mp4 -o . --overwrite") == 1
    assert "one of the inputs" in capsys.readouterr().err
    assert Path("a_depth.mp4").read_bytes() == before


def test_repeating_a_wildcard_makes_no_depth_of_the_depth(capsys):
    assert run("*.mp4 -o .") == 0
    files = set(Path().iterdir())
    assert run("*.mp4 -o .") == 0
    assert set(Path().iterdir()) == files
    assert run("a_depth.mp4") == 1
    assert "rollingdepth render" in capsys.readouterr().err


def test_done_means_these_weights_and_an_undamaged_result(capsys):
    weights = (
        shutil.copytree(CHECKPOINT, Path("weights"))
        / "unet"
        / "diffusion_pytorch_model.safetensors"
    )
    job = "a.mp4 --format png --model weights"
    assert run(job) == 0
    Path("out/a_depth_png/.DS_Store").touch()
    assert run(job) == 0
    assert "already done" in capsys.readouterr().out
    for path in (weights, max(Path("out/a_depth_png").glob("*.png"))):
        whole = path.read_bytes()
        path.write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))
        assert run(job) == 1
        assert "--overwrite" in capsys.readouterr().err
        path.write_bytes(whole)


def test_a_new_setting_leaves_finished_clips_done(monkeypatch, capsys):
    run("a.mp4 --seed 2")
    later = make_dataclass("Settings", [("new", int, 1)], bases=(Settings,), frozen=True)
    monkeypatch.setitem(PRESETS, "fast", later())
    assert run("a.mp4 --seed 2") == 0
    assert "already done" in capsys.readouterr().out


def test_a_part_keeps_its_offset(model):
    assert run("a.mp4 --format npy --start 2 --end 5 --resolution 0") == 0
    wanted = estimate(open_clip("a.mp4").window(range(2, 6)), model, resolution=0)
    assert np.allclose(np.load("out/a_depth.npy"), wanted.maps[:], atol=1e-6)
    assert json.loads(Path("out/a_depth.npy.json").read_bytes())["source"]["offset"] == 2


def test_a_result_of_other_settings_is_neither_kept_silently_nor_replaced(tmp_path, capsys):
    run("a.mp4")
    before = (tmp_path / "out" / "a_depth.mp4").read_bytes()
    assert run("a.mp4 --seed 1") == 1
    assert "--overwrite" in capsys.readouterr().err
    assert (tmp_path / "out" / "a_depth.mp4").read_bytes() == before


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("nothing.mp4", "does not exist"),
        ("a.mp4 --dilations 1.5", "whole numbers"),
        ("a.mp4 --cuts 99", "from 1 to 7"),
        ("a.mp4 --model out", "not a checkpoint"),
        ("a.mp4 --device cuda:99", "not available"),
        ("a.mp4 --resolution 99999", "4,096"),
        ("a.mp4 -o b.mp4", "Cannot write"),
        ("a.mp4 --scratch b.mp4 --model missing", "Cannot write temporary"),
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
    assert figures["snippets"] == (15 + 8) + (10 + 4)


def test_plan_says_whether_the_job_fits(monkeypatch, capsys):
    def plan():
        main(["plan", "a.mp4", "--json", "--format", "npy"])
        return json.loads(capsys.readouterr().out)

    figures = plan()
    assert figures["output_bytes"] == pytest.approx(8 * 48 * 32 * 4, rel=0.05)
    needed = figures["output_bytes"] + figures["scratch_bytes"]
    for free, fits in [(needed, True), (needed - 1, False)]:
        usage = shutil.disk_usage(".")._replace(free=free)
        monkeypatch.setattr(shutil, "disk_usage", lambda _, usage=usage: usage)
        assert (plan()["free_bytes"], plan()["fits"]) == (free, fits)
