"""Finding shots in the encoder's pass: each frame is decoded once, and the result is the same."""

from collections import Counter
from dataclasses import asdict, replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import panning, read_video, write_video

from rollingdepth import Runtime, estimate, open_clip
from rollingdepth.core.shot import Shot
from rollingdepth.jobs.folder import JobFolder
from rollingdepth.shots import survey
from rollingdepth.stages.survey import Surveyor

EDIT = torch.cat([panning(20, 96, 64, seed=1), panning(25, 96, 64, seed=2)])


def counted(clip):
    """Return the clip, and a count of how often each of its frames is decoded."""
    counts = Counter()

    def read(numbers):
        for number, frame in zip(numbers, clip.source(numbers), strict=True):
            counts[number] += 1
            yield frame

    return replace(clip, source=read), counts


@pytest.mark.parametrize("preset", ["fast", "full"])
def test_each_frame_is_decoded_once(model, tmp_path, preset):
    clip, counts = counted(open_clip(write_video(tmp_path / "edit.mp4", EDIT)))
    depth = estimate(clip, model, preset, resolution=24, refine_steps=int(preset == "full"))
    assert depth.shots == (Shot(0, 20), Shot(20, 45))
    assert counts == Counter(range(45))


def test_a_run_that_was_cancelled_while_encoding_finds_the_same_shots(model, tmp_path):
    def cancel(task):
        if task.name == "Encoding frames" and task.done > 40:
            raise InterruptedError

    options = {"resolution": 24, "job_folder": tmp_path}
    with pytest.raises(InterruptedError):
        estimate(EDIT, model, runtime=Runtime(cancel), **options)
    assert list(tmp_path.glob("colour-*/*.chunk"))
    assert estimate(EDIT, model, **options).shots == (Shot(0, 20), Shot(20, 45))


@given(st.integers(1, 6), st.sets(st.integers(0, 11)), st.integers(0, 12), st.integers(0, 12))
def test_only_chunks_that_did_not_go_by_are_read(tmp_path_factory, length, odd_ones, start, stop):
    frames, passed = EDIT[14:26], sorted({*odd_ones, *range(start, stop)})
    clip, counts = counted(open_clip(frames))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("rollingdepth.stages.survey.FRAMES_A_CHUNK", length)
        surveyor = Surveyor(clip)
        pictures = list(surveyor.watched_clip().read(frames=passed))
        counts.clear()
        found = surveyor.finish(JobFolder(tmp_path_factory.mktemp("job")), Runtime())

    assert all(map(torch.equal, pictures, frames[passed]))
    needs = [set(range(12)[max(0, n - 1) : n + length]) for n in range(0, 12, length)]
    assert counts == Counter({n for chunk in needs if not chunk <= set(passed) for n in chunk})
    np.testing.assert_equal(asdict(found), asdict(survey(frames.numpy())))


def test_a_video_frame_is_shown_at_two_sizes_in_turn(tmp_path):
    path = write_video(tmp_path / "grey.mp4", EDIT[..., :1].expand_as(EDIT))
    wanted = read_video(path)[0].astype(float)
    for frame, whole in zip(open_clip(path).source(range(45)), wanted, strict=True):
        half = whole.reshape(32, 2, 48, 2, 3).mean((1, 3))
        assert np.abs(frame((48, 32)).numpy() - half).mean() < 1
        assert np.abs(frame((96, 64)).numpy() - whole).mean() < 1
