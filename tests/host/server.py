"""A real ComfyUI on loopback, with this pack in it."""

import json
import os
import socket
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import requests
import torch
from support import CHECKPOINT, ROOT
from websockets.sync.client import connect

COMFYUI = Path(os.environ.get("COMFYUI_DIR") or ROOT / ".host" / "ComfyUI")
FRONTEND = os.environ.get("COMFYUI_FRONTEND")
"""The `static` folder of another comfyui-frontend-package, to test in place of the host's."""


class Failure(Exception):
    """The host refused a graph, or a node raised."""


@dataclass
class Host:
    base: Path
    address: str
    process: psutil.Process

    def get(self, path):
        return requests.get(f"{self.address}/{path}", timeout=60).json()

    def post(self, path, content):
        response = requests.post(f"{self.address}/{path}", json=content, timeout=60)
        if not response.ok or (response.content and response.json().get("node_errors")):
            raise Failure(response.text)
        return response.content and response.json()

    def queue(self, graph):
        return self.post("prompt", {"prompt": graph, "client_id": "tests"})["prompt_id"]

    @contextmanager
    def events(self):
        """Yield an iterator over what the host tells the page, as bytes."""
        with connect(f"{self.address.replace('http', 'ws')}/ws?clientId=tests") as socket:
            messages = iter(lambda: socket.recv(timeout=120), None)
            yield (x.encode() if isinstance(x, str) else x for x in messages)

    @contextmanager
    def held(self):
        """Let nothing that is queued inside the block start before its end."""
        prompt_id = self.queue({"hold": node("Hold")})
        try:
            yield
        finally:
            wait_for(
                lambda: (
                    self.post("interrupt", {"prompt_id": prompt_id})
                    or self.get(f"history/{prompt_id}")
                )
            )

    def run(self, graph):
        return self.finished(self.queue(graph))

    def finished(self, prompt_id, seconds=600):
        """Return the history entry, with its messages by kind."""
        entry = wait_for(lambda: self.get(f"history/{prompt_id}").get(prompt_id), seconds)
        entry |= dict(entry["status"]["messages"])
        if error := entry.get("execution_error"):
            raise Failure(error["exception_message"] + "".join(error["traceback"]))
        return entry

    def values(self, graph, **links):
        """Run a graph, and return what flows through some of its links."""
        tag = uuid.uuid4().hex  # Or the host would skip a node that it has run before.
        keep = {
            tag + name: node("Keep", value=link, name=tag + name) for name, link in links.items()
        }
        self.run(graph | keep)
        return [torch.load(self.base / "output" / f"{name}.pt") for name in keep]

    def node(self, kind, **inputs):
        """Return a node with its widgets' defaults, as the page would send it."""
        required = self.get(f"object_info/{kind}")[kind]["input"]["required"]
        widgets = {name: spec[1] for name, spec in required.items() if spec[1:]}
        defaults = {name: x["options"][0] for name, x in widgets.items() if x.get("options")}
        defaults |= {name: x["default"] for name, x in widgets.items() if "default" in x}
        return node(kind, **defaults | inputs)

    def saved(self, entry):
        """Return the files that a run wrote in the output folder."""
        files = (file for shown in entry["outputs"].values() for file in shown.get("images", []))
        kept = (file for file in files if file["type"] == "output")
        return [self.base / "output" / file["subfolder"] / file["filename"] for file in kept]


@contextmanager
def running_host(
    base, pack_name="ComfyUI-RollingDepth", checkpoint=CHECKPOINT, options=(), device="cpu"
):
    """Start a host in `base`, where `checkpoint` stands in for the published model."""
    links = {
        f"custom_nodes/{pack_name}": ROOT,
        "custom_nodes/probe": Path(__file__).with_name("probe"),
        "models/rollingdepth/rollingdepth-v1-0": checkpoint,
    }
    for name, target in links.items():
        (base / name).parent.mkdir(parents=True, exist_ok=True)
        if not (base / name).exists():  # A test may start a host here again.
            (base / name).symlink_to(target)
    (base / "output").mkdir(exist_ok=True)
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    fixed = f"main.py --listen 127.0.0.1 --port {port} --disable-api-nodes"
    fixed += " --cpu" if device == "cpu" else ""
    places = ["--base-directory", base, "--database-url", "sqlite:///:memory:"]
    places += ["--front-end-root", FRONTEND] if FRONTEND else []
    with (base / "log.txt").open("w") as log:
        command = [sys.executable, *fixed.split(), *places, *options]
        process = psutil.Popen(command, cwd=COMFYUI, stdout=log, stderr=subprocess.STDOUT)
    host = Host(base, f"http://127.0.0.1:{port}", process)

    def ready():
        assert process.poll() is None, (base / "log.txt").read_text()
        with suppress(requests.ConnectionError):
            return host.get("object_info")

    try:
        has_pack = "RollingDepth" in wait_for(ready)
        assert has_pack, (base / "log.txt").read_text()
        yield host
    finally:
        process.kill()
        process.wait()


def wait_for(condition, seconds=600):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "The host took too long."
        time.sleep(0.05)
    return value


def workflow(name, **changes):
    """Return a bundled workflow's API form. `Type={"input": value}` changes nodes of a type."""
    graph = json.loads((ROOT / "workflows" / "api" / f"{name}.json").read_bytes())
    for each in graph.values():
        each["inputs"] |= changes.get(each["class_type"], {})
    return graph


def template(name):
    return json.loads((ROOT / "workflows" / f"{name}.json").read_bytes())


def node(kind, **inputs):
    return {"class_type": kind, "inputs": inputs}


def id_of(graph, kind):
    (key,) = (key for key, each in graph.items() if each["class_type"] == kind)
    return key


def without(graph, *kinds):
    return {key: each for key, each in graph.items() if each["class_type"] not in kinds}
