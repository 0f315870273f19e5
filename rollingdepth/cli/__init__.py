"""The command line. Each command is a module with `add_arguments(parser)` and `run(args)`."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from ..errors import UserError
from ..requirements import check_versions
from .startup import lasting_objects

COMMANDS = {
    "run": ("run", "estimate the depth of videos, images or folders of frames"),
    "plan": ("plan", "show the shots, snippets, memory and disk space that a run would take"),
    "render": ("render", "make other formats, another look or metres from saved depth"),
    "demo": ("demo", "render a scene and run the demo model, which knows only such scenes"),
    "eval": ("evaluate", "score depth on a data set, or run the paper's ablations"),
    "bench": ("bench", "time each stage on this machine, beside the authors' way of running"),
    "train": ("train", "fine-tune a checkpoint by the paper's recipe"),
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return the exit status."""
    argv = sys.argv[1:] if argv is None else argv
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")  # transformers would draw over ours.
    try:
        check_versions("av", "Pillow", "pydantic")  # The model's libraries are checked as it loads.
        with lasting_objects():
            args = _parse(argv)
        return int(args.run(args) or 0)
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Cancelled.", file=sys.stderr)
        return 130


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("rollingdepth", description="Flicker-free depth for video.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (module_name, description) in COMMANDS.items():
        command = commands.add_parser(name, help=description, description=description)
        if name in argv[:1]:  # The others may need packages that are slow or not installed.
            module = import_module(f".{module_name}", __name__)
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser.parse_args(argv)
