"""Time and peak RAM of each node of a bundled workflow, in a real ComfyUI.

python benchmarks/host.py stages a.mp4 b.mp4 --model FOLDER --set resolution=128 decode=once

A setting goes to every node with that input; `Refine.steps=0` names the node too.
"""

import argparse
import json
import shutil
import sys
import tempfile
import threading
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path += [str(ROOT), str(ROOT / "tests"), str(ROOT / "tests" / "host")]

from server import CHECKPOINT, running_host, workflow  # noqa: E402


def configured(name, settings):
    graph = workflow(name)
    for setting in settings:
        path, _, typed = setting.partition("=")
        kind, _, key = path.rpartition(".")
        nodes = [x for x in graph.values() if x["class_type"].endswith(kind) and key in x["inputs"]]
        assert nodes, f"No node has the input {path}."
        for node in nodes:
            node["inputs"][key] = type(node["inputs"][key])(typed)
    return graph


def measure(host, graph):
    """Run a graph, and yield each node's type, seconds and the host's peak RAM in bytes."""
    samples, done = [0], threading.Event()

    def sample():
        while not done.wait(0.02):
            samples.append(host.process.memory_info().rss)

    threading.Thread(target=sample, daemon=True).start()
    with host.events() as events:
        prompt_id, running, since = host.queue(graph), None, 0
        for message in (json.loads(x) for x in events if x.startswith(b'{"type": "executing"')):
            if running:
                yield graph[running]["class_type"], time.monotonic() - since, max(samples)
            running, since, samples[:] = message["data"]["node"], time.monotonic(), samples[-1:]
            if not running:
                break
    done.set()
    host.finished(prompt_id)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workflow")
    parser.add_argument("clips", nargs="+", type=Path)
    parser.add_argument("--model", type=Path, default=CHECKPOINT)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--set", nargs="+", default=[])
    parser.add_argument("--keep", type=Path, help="a folder to copy the results to")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as base:
        started = time.monotonic()
        with running_host(Path(base), checkpoint=args.model.resolve(), device=args.device) as host:
            print(f"The host started in {time.monotonic() - started:.1f} s.")
            for clip in args.clips:
                shutil.copy(clip, host.base / "input")
                graph = configured(args.workflow, [f"file={clip.name}", *args.set])
                nodes = list(measure(host, graph))
                nodes.append(("All", sum(x[1] for x in nodes), max(x[2] for x in nodes)))
                for kind, seconds, peak in nodes:
                    print(f"| {clip.name} | {kind} | {seconds:.1f} s | {peak / 1e9:.2f} GB |")
        if args.keep:
            shutil.copytree(host.base / "output", args.keep, dirs_exist_ok=True)


if __name__ == "__main__":
    main()
