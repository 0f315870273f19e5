"""`rollingdepth run`: depth files for one input or many, in one process or several."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import replace

import torch

from ..errors import UserError
from ..jobs.team import Team, join_team
from ..model.devices import choose_device
from ..output.files import is_export
from .batch import Batch
from .console import console_runtime, say
from .conveyor import Conveyor
from .inputs import Input, add_input_options, find_inputs
from .options import add_model_options, add_settings_options
from .outputs import add_output_options


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "inputs", nargs="+", metavar="INPUT", help="a video, an image, frames or a folder of videos"
    )
    add("-o", "--output", required=True, metavar="DIR", help="gets NAME_depth.mp4")
    add_input_options(parser)
    add_settings_options(parser)
    add_model_options(parser)
    add_output_options(parser)


def run(args: Namespace) -> None:
    with join_team() as team, console_runtime() as runtime:
        # Another process may already be saving among the inputs, so one lists them for all.
        with team.together():
            given, footage = team.decide(lambda: _find_footage(args.inputs))
        runtime = replace(runtime, device=str(_own_device(args.device)))
        batch = Batch(args, given, runtime)
        work = _divide(footage, team)
        if len(footage) == 1:
            batch.process(*work[0])
            return
        failures = Conveyor(batch).run(work)
        # A launcher ends all processes as soon as one fails, so each waits to report.
        failures = sum(team.exchange(failures))
    if failures:
        raise UserError(f"Not all of the {len(footage)} inputs were done: see the messages above.")


def _find_footage(typed: Sequence[str]) -> tuple[list[Input], list[Input]]:
    """Return all the inputs, and those among them that are not saved depth."""
    given = find_inputs(typed)
    saved = [item for item in given if is_export(item.path)]
    if saved == given:
        raise UserError(
            f"{saved[0].path.name} is saved depth: give the footage, or use `rollingdepth render` "
            "to change its look or format."
        )
    for item in saved:
        say(f"{item.path.name} is saved depth, and is left out.")
    return given, [item for item in given if item not in saved]


def _divide(inputs: Sequence[Input], team: Team) -> list[tuple[Input, Team]]:
    """Return this process's inputs, each with the team that works on it.

    Whole clips are dealt out, since that also shares their reading and saving. Those left over,
    which would leave some processes idle, are done first and by all together.
    """
    left_over = len(inputs) % team.size
    own = inputs[left_over:][team.rank :: team.size]
    return [(item, team) for item in inputs[:left_over]] + [(item, Team()) for item in own]


def _own_device(name: str) -> torch.device:
    """Give each process on a machine a GPU of its own."""
    if name in ("auto", "cuda") and torch.cuda.is_available():
        name = f"cuda:{int(os.environ.get('LOCAL_RANK', 0)) % torch.cuda.device_count()}"
    return choose_device(name)
