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
from statistics import fmean

import host  # It also puts the tests' helpers on the path.
import torch
from server import running_host, without

from rollingdepth.bench.contenders import OURS, Race, baseline_of
from rollingdepth.model.loading import choose_model

ENOUGH_SECONDS, MOST_RUNS = 200, 3
COMMAND_LINE = """
import functools, sys
from rollingdepth.cli import lasting_objects, main
with lasting_objects():  # As main would have imported it.
    from rollingdepth.cli import batch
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


def mean_time(timer, args, preset):
    """Repeat a short run, which a busy spell on the machine could otherwise decide."""
    times = []
    while sum(times) < ENOUGH_SECONDS and len(times) < MOST_RUNS:
        with tempfile.TemporaryDirectory() as folder:
            times.append(timer(args, preset, Path(folder)))
    print(f"{preset}, {timer.__name__}:", *map(round, times), file=sys.stderr)
    return fmean(times)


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
        if (rival := baseline_of(preset)) not in baselines:
            scratch = Path(tempfile.gettempdir())
            race = Race(args.video, *choice, 0, False, scratch, cpu_rewrites=False)
            baselines[rival] = sum(stage.seconds for stage in race.time(rival).values())
        ours = [mean_time(timer, args, preset) for timer in (time_command_line, time_host)]
        cells = (f"{seconds:.0f} s, {baselines[rival] / seconds:.2f}×" for seconds in ours)
        print(f"| `{preset}` | {baselines[rival]:.0f} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
