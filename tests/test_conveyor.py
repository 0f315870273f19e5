"""A batch opens the next clip and saves the last one while the model works."""

import re
import shutil
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from support import CHECKPOINT, panning, write_video

from rollingdepth import estimate, save
from rollingdepth.cli import main
from rollingdepth.cli.inputs import open_input
from rollingdepth.pipeline import run_stages

PATIENCE = 60
pytestmark = pytest.mark.usefixtures("in_a_folder_with_clips")


def run(words):
    options = ["--model", str(CHECKPOINT), "--device", "cpu", "--resolution", "0"]
    return main(["run", "-o", "out", "--format", "npy", *options, *words.split()])


def before_the_model(monkeypatch, action):
    def watched(model, outline, *others):
        action(outline.clip.name)
        return run_stages(model, outline, *others)

    monkeypatch.setattr("rollingdepth.cli.batch.run_stages", watched)


def before_saving(monkeypatch, action):
    def watched(depth, *others, **options):
        action(depth.clip.name, options["runtime"])
        return save(depth, *others, **options)

    monkeypatch.setattr("rollingdepth.cli.outputs.save", watched)


def after_opening(monkeypatch, action):
    def watched(*arguments):
        clip = open_input(*arguments)
        action(clip.name)
        return clip

    monkeypatch.setattr("rollingdepth.cli.opener.open_input", watched)


def assert_all_are_right(model, names):
    for name in names:
        wanted = estimate(f"{name}.mp4", model, resolution=0).maps[:]
        assert np.allclose(np.load(f"out/{name}_depth.npy"), wanted, atol=1e-6)
    assert len(list(Path("out").iterdir())) == 2 * len(names)


def test_three_clips_are_at_three_steps_at_once(model, monkeypatch):
    together = threading.Barrier(3, timeout=PATIENCE)
    before_saving(monkeypatch, lambda name, _: name == "a.mp4" and together.wait())
    before_the_model(monkeypatch, lambda name: name == "b.mp4" and together.wait())
    after_opening(monkeypatch, lambda name: name == "c.mp4" and together.wait())
    assert run("a.mp4 b.mp4 c.mp4") == 0
    assert_all_are_right(model, "abc")


def test_a_clip_that_changes_before_its_turn_is_opened_again(model, monkeypatch):
    opened = threading.Event()

    def replace_b(name):
        if name == "a.mp4":
            assert opened.wait(PATIENCE)
            write_video("b.mp4", panning(5, seed=7))

    after_opening(monkeypatch, lambda name: name == "b.mp4" and opened.set())
    before_the_model(monkeypatch, replace_b)
    assert run("a.mp4 b.mp4") == 0
    assert_all_are_right(model, "ab")


def test_a_clip_that_was_locked_before_its_turn_is_opened_again(model, monkeypatch):
    locks = ["b.mp4"]

    def locked_once(name):
        if name in locks:
            raise PermissionError(locks.pop())

    after_opening(monkeypatch, locked_once)
    assert run("a.mp4 b.mp4") == 0
    assert not locks
    assert_all_are_right(model, "ab")


def test_a_failure_to_save_names_its_own_clip(monkeypatch, capsys):
    before_saving(monkeypatch, lambda *_: Path("out/a_depth.npy").touch())
    assert run("a.mp4 b.mp4") == 1
    assert re.findall(r"Error in (\S+):", capsys.readouterr().err) == ["a.mp4"]
    assert Path("out/b_depth.npy").exists()


def test_cancelling_stops_the_saving_and_loses_no_work(model, monkeypatch):
    saving, endings = threading.Event(), []

    def save_slowly(_, runtime):
        saving.set()
        try:
            for _ in runtime.task("Saving", 0).track(range(10 * PATIENCE)):
                time.sleep(0.1)
        except KeyboardInterrupt:
            endings.append("cancelled")
            raise

    def press_ctrl_c(name):
        if name == "b.mp4" and saving.wait(PATIENCE):
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        before_saving(patch, save_slowly)
        before_the_model(patch, press_ctrl_c)
        assert run("a.mp4 b.mp4") == 130
    assert endings == ["cancelled"]
    assert list(Path("out/a_depth.job").glob("merged-*/*.chunk"))
    assert run("a.mp4 b.mp4") == 0
    assert_all_are_right(model, "ab")


def test_on_a_small_disk_one_clip_is_gone_before_the_next_starts(monkeypatch):
    usage, jobs = shutil.disk_usage(".")._replace(free=150_000), []
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    before_saving(monkeypatch, lambda *_: time.sleep(0.5))
    before_the_model(
        monkeypatch, lambda _: jobs.append([x.name for x in Path("out").glob("*.job")])
    )
    assert run("a.mp4 b.mp4") == 0
    assert jobs == [["a_depth.job"], ["b_depth.job"]]
