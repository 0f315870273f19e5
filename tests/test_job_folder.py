"""The job folder: what is reused, what is made again, and how much room it takes."""

import errno
import gc
import os
import shutil
import stat
import time
from dataclasses import replace
from itertools import accumulate

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import panning

from rollingdepth import Runtime, UserError, estimate, open_clip
from rollingdepth.core.shot import Shot
from rollingdepth.core.values import Plan
from rollingdepth.jobs import trimming
from rollingdepth.jobs.chunks import Column, Layout, Store, peak_bytes
from rollingdepth.jobs.folder import JobFolder
from rollingdepth.jobs.packing import map_columns, pack_maps, stored_maps
from rollingdepth.jobs.team import Team
from rollingdepth.settings import PRESETS, from_preset
from rollingdepth.stages.layouts import job_layouts
from rollingdepth.stages.sample import sample, shot_table
from rollingdepth.stages.summary import plan_figures

RUNTIME = Runtime()
NETWORK_STEPS = {"Encoding frames", "Predicting snippets", "Checking the decoder", "Decoding"}


def bytes_in(folder):
    return sum(path.stat().st_size for path in folder.rglob("*.chunk"))


def run(model, folder, frames=None, **options):
    """Return the maps, and how many rows each step of the networks computed."""
    first, last = {}, {}

    def watch(task):
        first.setdefault(task.name, task.done)
        last[task.name] = task.done

    frames = panning(70) if frames is None else frames
    options = {"resolution": 0, "runtime": Runtime(watch), "job_folder": folder} | options
    maps = estimate(frames, model, **options).maps[:]
    return maps, {name: last[name] - first[name] for name in NETWORK_STEPS & set(last)}


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1, max_size=5), st.data())
def test_any_rows_of_any_column_read_back(tmp_path_factory, sizes, data):
    bounds = [[0, *accumulate(counts)] for counts in zip(*sizes, strict=True)]
    columns = {"a": Column((), torch.float16, bounds[0]), "b": Column((3,), torch.int8, bounds[1])}
    values = {"a": torch.arange(20.0), "b": torch.arange(60.0).view(20, 3)}
    store = Store(tmp_path_factory.mktemp("store"), Layout("x", "", "", columns), None)
    for chunk in range(len(sizes)):
        store.write(chunk, {k: values[k][list(x.rows_in(chunk))] for k, x in columns.items()})
        assert store.is_whole(chunk)
    assert bytes_in(store.folder) == store.layout.total_bytes
    for name, column in columns.items():
        if column.bounds[-1]:
            rows = torch.tensor(data.draw(st.lists(st.integers(0, column.bounds[-1] - 1))))
            assert torch.equal(store.rows(name)[rows], values[name][rows.long()])


@given(st.integers(0, 40), st.integers(1, 9))
def test_shares_are_even_and_leave_nothing_out(count, size):
    shares = [Team(rank, size).share(range(count)) for rank in range(size)]
    assert [item for share in shares for item in share] == list(range(count))
    assert max(map(len, shares)) - min(map(len, shares)) <= 1


def test_packed_maps_are_finer_than_half_precision_except_at_an_edge(tmp_path):
    y, x = torch.meshgrid(torch.linspace(0, 1, 432), torch.linspace(0, 1, 768), indexing="ij")
    maps = (0.4 * (3 * x).sin() * y - 0.9 + 1.4 * ((x - 0.5) ** 2 + (y - 0.5) ** 2 < 0.05))[None]
    store = Store(tmp_path, Layout("x", "", "", map_columns((768, 432), [0, 1], False)), None)
    store.write(0, pack_maps(maps, False))
    error = (stored_maps(store)[:] - maps).abs()
    assert error.mean() < (maps.half() - maps).abs().mean() / 2
    assert error.max() < 1.4 / 254


def test_each_step_is_keyed_by_what_affects_it(model, tmp_path):
    first, work = run(model, tmp_path)
    assert set(work) == NETWORK_STEPS
    again, work = run(model, tmp_path)
    assert (torch.equal(first, again), work) == (True, {})
    assert not run(model, tmp_path, solver="none")[1]
    assert set(run(model, tmp_path, decode="exact")[1]) == {"Decoding"}
    assert set(run(model, tmp_path, seed=1)[1]) == NETWORK_STEPS - {"Encoding frames"}
    assert set(run(replace(model, fingerprint="retrained"), tmp_path)[1]) == NETWORK_STEPS
    touched = panning(70)
    touched[40, 3, 3, 0] ^= 1
    assert set(run(model, tmp_path, touched)[1]) == NETWORK_STEPS


def test_shots_are_found_once_and_across_chunks_with_the_same_notes(job, monkeypatch):
    def clip_with(read):
        return replace(open_clip(frames), source=read, late_notes=[])

    def read_with_damage(numbers):
        first.late_notes.append("It is damaged.")
        return open_clip(frames).source(numbers)

    monkeypatch.setattr("rollingdepth.stages.survey.FRAMES_A_CHUNK", 10)
    frames = torch.cat([panning(20, 96, 64, seed=1), panning(25, 96, 64, seed=2)])
    first, again = clip_with(read_with_damage), clip_with(None)
    for clip in (first, again):
        plan = sample(clip, PRESETS["fast"], RUNTIME, job)
        assert (plan.shots, clip.late_notes) == ((Shot(0, 20), Shot(20, 45)), ["It is damaged."])


def test_another_version_trusts_nothing(model, tmp_path, monkeypatch):
    run(model, tmp_path, panning(9))
    monkeypatch.setattr("rollingdepth.jobs.folder._code_fingerprint", lambda: "later")
    assert run(model, tmp_path, panning(9))[1]["Encoding frames"] == 9


@pytest.mark.parametrize("damage", ["cut short", "zeroed", "misplaced", "removed"])
def test_a_damaged_chunk_alone_is_made_again(model, tmp_path, damage):
    whole, _ = run(model, tmp_path)
    chunk, other, _ = sorted(tmp_path.glob("colour-*/*.chunk"))
    for path in (chunk, min(tmp_path.glob("decoded-*/*.chunk"))):
        content = path.read_bytes()
        broken = {"cut short": content[:-9], "misplaced": other.read_bytes()}
        path.write_bytes(broken.get(damage, bytes(len(content))))
        if damage == "removed":
            path.unlink()
    maps, work = run(model, tmp_path)
    assert work == {"Encoding frames": 32, "Decoding": 32}
    assert torch.equal(maps, whole)


def test_a_full_disk_is_named_and_loses_no_finished_chunk(model, tmp_path, monkeypatch):
    write = Store.write

    def fill_up(store, chunk, values):
        if (store.layout.kind, chunk) == ("decoded", 1):
            raise OSError(errno.ENOSPC, "No space left on device")
        write(store, chunk, values)

    with monkeypatch.context() as patch:
        patch.setattr(Store, "write", fill_up)
        with pytest.raises(UserError, match=r"No space left.*free some space"):
            run(model, tmp_path)
    assert run(model, tmp_path)[1] == {"Decoding": 70 - 32}


def test_lack_of_space_is_found_before_the_work(model, tmp_path, monkeypatch):
    usage = shutil.disk_usage(".")._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(UserError, match="--scratch"):
        run(model, tmp_path)
    assert not list(tmp_path.glob("colour-*"))


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such permissions")
def test_only_the_owner_may_read_it(model, tmp_path):
    run(model, tmp_path / "job", panning(3))
    folders = [tmp_path / "job", *(x for x in (tmp_path / "job").iterdir() if x.is_dir())]
    assert {stat.S_IMODE(folder.stat().st_mode) for folder in folders} == {0o700}


def test_a_folder_of_other_files_is_neither_used_nor_removed(model, tmp_path):
    (tmp_path / "my-notes").mkdir()
    with pytest.raises(UserError, match="holds other files"):
        run(model, tmp_path, panning(3))
    JobFolder(tmp_path).remove()
    assert (tmp_path / "my-notes").exists()


def test_temporary_files_go_with_their_value_or_after_a_kill(model, tmp_path):
    (tmp_path / "rollingdepth-0123abcd").mkdir()  # No process holds its lock.
    first, second = (
        estimate(panning(8), model, resolution=0, runtime=Runtime(scratch=tmp_path)) for _ in "12"
    )
    assert torch.equal(first.maps[:], second.maps[:])
    del first, second
    gc.collect()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("preset", PRESETS)
def test_the_plan_gives_the_real_peak(model, tmp_path, preset):
    options, peaks = {"resolution": 0, "refine_steps": min(3, PRESETS[preset].refine_steps)}, []
    runtime = Runtime(lambda task: task.name.startswith("Ref") and peaks.append(bytes_in(tmp_path)))
    estimate(panning(24), model, preset, runtime=runtime, job_folder=tmp_path, **options)
    plan = sample(open_clip(panning(24)), from_preset(preset, **options), RUNTIME)
    planned = plan_figures(plan, torch.float32)["scratch_bytes"]
    assert planned == pytest.approx(max([*peaks, bytes_in(tmp_path)]), rel=0.1)


@pytest.mark.parametrize(("length", "dilations"), [(108_000, (1, 25, 250)), (90, (1, 25))])
def test_an_hour_at_fast_takes_under_70_gb(length, dilations):
    settings, clip = (
        PRESETS["fast"],
        open_clip(torch.zeros(1, 9, 16, 3).expand(108_000, -1, -1, -1)),
    )
    shots = tuple(Shot(start, start + length) for start in range(0, len(clip), length))
    tables = tuple(shot.start + shot_table(length, dilations, settings) for shot in shots)
    assert peak_bytes(job_layouts(Plan(clip, settings, (768, 432), shots, tables))) < 70e9


def test_the_time_left_is_that_of_the_whole_job(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    task = Runtime(workload={"before": 50, "now": 10, "after": 30}).task("now", 100, done=60)
    assert str(task) == "now: 60/100"
    clock[0] = 20
    task.advance(10)
    assert str(task) == "now: 70/100, 0:11:00 left"  # 30 units and then 300, at 2 s each.


def test_trimming_spares_the_newest_of_each_kind_unless_it_is_old(tmp_path, monkeypatch):
    monkeypatch.setattr(trimming, "MOST_BYTES", 250)
    stores = {"a-1": (0, 900), "b-1": (1, 900), "a-2": (2, 200), "a-3": (3, 100), "c-1": (8, 1)}
    for name, (days, size) in stores.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "000000.chunk").write_bytes(bytes(size))
        os.utime(tmp_path / name, (0, time.time() - days * 86_400))
    trimming.trim(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a-1", "a-2", "b-1"]
