from pathlib import Path

import pytest
from hypothesis import settings
from safetensors.torch import load_file
from support import CHECKPOINT, panning, write_video

from rollingdepth import load_model
from rollingdepth.jobs.folder import JobFolder

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def model():
    return load_model(CHECKPOINT, "cpu")


@pytest.fixture
def in_a_folder_with_clips(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate("abc"):
        write_video(f"{name}.mp4", panning(8, seed=seed))


@pytest.fixture
def job(tmp_path):
    return JobFolder(tmp_path / "job")


@pytest.fixture(scope="session")
def expected():
    """What the authors' program computes with the tiny checkpoint."""
    return load_file(CHECKPOINT.parent / "expected.safetensors")


@pytest.fixture(scope="session")
def clips():
    """Real videos, where a folder of them lies beside the checkout."""
    folder = Path(__file__).parents[2] / "shared" / "clips"
    if not folder.is_dir():
        pytest.skip("no real clips")
    return folder
