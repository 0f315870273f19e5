"""Each preset's wall time through `rollingdepth run` and a real ComfyUI, beside the authors' way.

    python benchmarks/wall_time.py VIDEO --model FOLDER [--dtype bf16] [--only fast draft]

The model works at the video's own size, on the CPU, without the rewrites that only a CPU gets.
Every run has a new process and ends with a saved video. ComfyUI's own start is not counted.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import host  # It also puts the tests' helpers on the path.
import torch
from server import running_host, without

from rollingdepth.bench.contenders import OURS, Race, baseline_of
from rollingdepth.model.loading import choose_model

COMMAND_LINE = """
import functools, sys
from rollingdepth.cli import batch, main
batch.assemble = functools.partial(batch.assemble, cpu_rewrites=False)
sys.exit(main())
"""
CUSTOM_NODE = """
import functools, sys, nodes, server
def without_cpu_rewrites(prompt):
    loader = sys.modules[nodes.NODE_CLASS_MAPPINGS["RollingDepthLoadModel"].__module__]
    loader.assemble = functools.partial(loader.assemble, cpu_rewrites=False)
    return prompt
server.PromptServer.instance.add_on_prompt_handler(without_cpu_rewrites)
NODE_CLASS_MAPPINGS = {}
"""


def typed(preset):
    """Return the settings that `rollingdepth bench` times, as both interfaces take them."""
    settings = OURS[preset]
    lists = {name: ",".join(map(str, getattr(settings, name))) for name in ("dilations", "strides")}
    return lists | {"resolution": 0, "cuts": "off", "decode": settings.decode}


def time_command_line(args, preset, folder):
    options = typed(preset) | {"preset": preset, "model": args.model, "dtype": args.dtype}
    words = [f"--{name}={value}" for name, value in options.items()]
    command = [sys.executable, "-c", COMMAND_LINE, "run", args.video, "-o", folder, *words]
    started = time.monotonic()
    subprocess.run([*command, "--device=cpu"], check=True, capture_output=True)
    return time.monotonic() - started


def time_host(args, preset, folder):
    options = typed(preset) | {"file": args.video.name, "precision": args.dtype}
    options["Refine.steps"] = OURS[preset].refine_steps
    graph = host.configured("stages", [f"{name}={value}" for name, value in options.items()])
    (folder / "custom_nodes").mkdir()
    (folder / "custom_nodes" / "benchmark.py").write_text(CUSTOM_NODE)
    with running_host(folder, checkpoint=args.model.resolve()) as comfyui:
        shutil.copy(args.video, folder / "input")
        nodes = host.measure(comfyui, without(graph, "RollingDepthInspect"))
        return sum(seconds for _, seconds, _ in nodes)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("video", type=Path)
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--dtype", default="fp32")
    parser.add_argument("--only", nargs="+", default=["draft", "fast", "full"])
    args = parser.parse_args()
    choice = choose_model(args.model, "cpu", args.dtype)
    print(f"Weights {choice.fingerprint}, threads: {torch.get_num_threads()}")  # This hashes them.
    print("| Preset | The authors' way, s | Command line | ComfyUI |\n|---|---|---|---|")
    baselines = {}
    for preset in args.only:
        with tempfile.TemporaryDirectory() as name:
            folder, rival = Path(name), baseline_of(preset)
            if rival not in baselines:
                race = Race(args.video, *choice, 0, False, folder, cpu_rewrites=False)
                baselines[rival] = sum(stage.seconds for stage in race.time(rival).values())
            ours = [timer(args, preset, folder) for timer in (time_command_line, time_host)]
        cells = (f"{seconds:.0f} s, {baselines[rival] / seconds:.2f}×" for seconds in ours)
        print(f"| `{preset}` | {baselines[rival]:.0f} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
