"""Finding, downloading and refusing checkpoints. The hub is a mock on loopback."""

import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
import torch
from huggingface_hub import constants
from safetensors.torch import load_file, save_file
from support import CHECKPOINT

from rollingdepth import Runtime, UserError, load_model
from rollingdepth.model.checkpoint import find_checkpoint

UNET = "unet/diffusion_pytorch_model.safetensors"
HALF_UNET = UNET.replace(".safe", ".fp16.safe")


def contents(folder):
    files = (path for path in folder.rglob("[!.]*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@pytest.fixture
def hub(monkeypatch):
    """Serves the tiny checkpoint, with the half-size weights and pickle of the published one."""
    files = contents(CHECKPOINT) | {HALF_UNET: b"half", "unet/diffusion_pytorch_model.bin": b"?"}
    state = SimpleNamespace(files=files, sent=[], tear=None, refuse=False)

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            name = self.path.partition("/resolve/main/")[2]
            if state.refuse or name not in files:
                self.send_response(403 if state.refuse else 404)
                self.send_header("X-Error-Code", "" if state.refuse else "EntryNotFound")
                return self.end_headers()
            start = int(self.headers.get("Range", "bytes=0-")[6:-1])
            self.send_response(206 if start else 200)
            self.send_header("ETag", hashlib.sha256(files[name]).hexdigest())
            self.send_header("X-Repo-Commit", "0" * 40)
            self.send_header("Content-Length", str(len(files[name]) - start))
            self.end_headers()
            if self.command == "GET":
                state.sent.append((name, start))
                self.wfile.write(files[name][start : -1000 if name == state.tear else None])

        do_GET = do_HEAD

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        address = f"http://127.0.0.1:{server.server_port}"
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr("rollingdepth.model.hub.MEGABYTE", 2**16)
        yield state
        server.shutdown()


def test_only_what_is_needed_is_downloaded_and_only_once(hub, tmp_path):
    tasks = []
    for _ in range(2):
        found = find_checkpoint("owner/tiny", downloads=tmp_path, runtime=Runtime(tasks.append))
    assert contents(found.folder) == contents(CHECKPOINT)
    assert len(hub.sent) == len(contents(CHECKPOINT))
    assert all(task.done == task.total > 0 for task in tasks)


def test_half_precision_takes_the_smaller_weights_where_there_are_any(hub, tmp_path):
    names = contents(find_checkpoint("owner/tiny", half=True, downloads=tmp_path).folder)
    assert set(names) == set(contents(CHECKPOINT)) - {UNET} | {HALF_UNET}


@pytest.mark.parametrize("cause", ["connection", "cancel"])
def test_an_interrupted_download_is_no_model_and_resumes(hub, tmp_path, cause):
    def progress(task):
        if cause == "cancel" and UNET in task.name and task.done == 2:
            raise KeyboardInterrupt

    hub.tear = UNET if cause == "connection" else None
    with pytest.raises(UserError if hub.tear else KeyboardInterrupt):
        find_checkpoint("owner/tiny", downloads=tmp_path, runtime=Runtime(progress))
    with pytest.raises(UserError, match="not a checkpoint"):
        find_checkpoint(tmp_path / "tiny")
    hub.tear = None
    assert contents(find_checkpoint("owner/tiny", downloads=tmp_path).folder) == contents(
        CHECKPOINT
    )
    assert [start > 0 for name, start in hub.sent if name == UNET] == [False, True]


def test_a_refusing_hub_says_which_files_go_where(hub, tmp_path):
    hub.refuse = True
    with pytest.raises(UserError) as error:
        find_checkpoint("owner/tiny", downloads=tmp_path)
    assert all(name in str(error.value) for name in [*contents(CHECKPOINT), str(tmp_path / "tiny")])


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(CHECKPOINT, tmp_path / "my model")


def test_a_pickle_is_never_loaded(copy):
    torch.save(load_file(copy / UNET), (copy / UNET).with_suffix(".bin"))
    (copy / UNET).unlink()
    with pytest.raises(UserError, match=f"incomplete: add {UNET}"):
        load_model(copy, "cpu")


@pytest.mark.parametrize("name", [UNET, "text_encoder/model.safetensors"])
@pytest.mark.parametrize("damage", ["cut short", "a weight missing"])
def test_damaged_weights(copy, name, damage):
    if damage == "cut short":
        (copy / name).write_bytes((CHECKPOINT / name).read_bytes()[:-50])
    else:
        save_file(dict(list(load_file(CHECKPOINT / name).items())[:-1]), copy / name)
    with pytest.raises(UserError, match=f"{name.partition('/')[0]} is damaged"):
        load_model(copy, "cpu")


def test_a_lack_of_ram_is_not_called_damage(monkeypatch):
    def fail(*_, **__):
        raise OSError("The paging file is too small. (os error 1455)")

    monkeypatch.setattr("rollingdepth.model.checkpoint.safe_open", fail)
    with pytest.raises(UserError, match="does not fit in RAM"):
        load_model(CHECKPOINT, "cpu")


def test_a_picture_model_is_not_a_depth_model(copy):
    weights, config = load_file(CHECKPOINT / UNET), copy / "unet" / "config.json"
    save_file(weights | {"conv_in.weight": weights["conv_in.weight"][:, :4].clone()}, copy / UNET)
    config.write_text(json.dumps(json.loads(config.read_text()) | {"in_channels": 4}))
    with pytest.raises(UserError, match="not a depth model"):
        load_model(copy, "cpu")
