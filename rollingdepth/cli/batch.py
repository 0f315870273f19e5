"""Taking each input of `run` to its files, without repeating work or replacing the wrong file."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ..core.fingerprint import fingerprint
from ..core.runtime import Runtime
from ..core.values import Depth, Plan
from ..errors import UserError
from ..jobs.chunks import peak_bytes
from ..jobs.folder import JobFolder
from ..jobs.staging import settle_abandoned
from ..jobs.team import Team
from ..model.loading import ModelChoice, assemble, choose_model, compile_networks
from ..model.networks import Model
from ..output.files import FORMATS, expected_bytes, finished_job
from ..pipeline import run_stages
from ..settings import PRESETS
from ..stages.layouts import job_layouts
from ..stages.sample import outline_plan, sample
from ..stages.summary import depth_text
from .console import say
from .inputs import INPUT_OPTIONS, Input, Stamps
from .opener import Opener
from .options import settings_from
from .outputs import Outputs
from .startup import lasting_objects


def result_base(item: Input, args: Namespace) -> Path:
    """Return the path to which each format adds its ending."""
    return Path(args.output).expanduser() / f"{item.name}_depth"


def job_path(base: Path, scratch: Path | None) -> Path:
    """Return a result's job folder. It lies beside the result, as a temp folder may be in RAM."""
    if scratch is None:
        return base.with_name(f"{base.name}.job")
    return scratch.expanduser() / f"{base.name}-{fingerprint(str(base.resolve()))[:8]}.job"


class Order(NamedTuple):
    """An opened input, and the files that are still to be made of it."""

    item: Input
    stamps: Stamps
    outline: Plan
    job: JobFolder
    base: Path
    formats: list[str]

    @property
    def disk_bytes(self) -> int:
        """About what the job folder and the files take together."""
        outputs = expected_bytes(self.outline.clip, self.formats)
        return outputs + peak_bytes(job_layouts(self.outline))


class Batch:
    """What the inputs of one command share."""

    def __init__(self, args: Namespace, inputs: Sequence[Input], runtime: Runtime) -> None:
        self.args, self.runtime = args, runtime
        self.settings, self.outputs = settings_from(args), Outputs(args, runtime)
        self.opener = Opener(args, runtime)
        self.model_failed = False
        """No other input can succeed after that."""
        sources = [item.path for item in inputs] + ([args.mask] if args.mask else [])
        self._protected = {identity for path in sources if (identity := _file_identity(path))}

    def process(self, item: Input, team: Team) -> None:
        """Estimate an input's depth with a team, whose first process then saves it."""
        if order := self.prepare(item, team):
            depth = self.estimate(order)
            if team.leads:
                self.save(order, depth, self.runtime)

    def prepare(self, item: Input, team: Team) -> Order | None:
        """Open an input, unless all its files are already there."""
        base = result_base(item, self.args)
        job, stamps = JobFolder(job_path(base, self.args.scratch), team), item.stamps()
        with team.together():
            formats = team.decide(lambda: self._formats_to_write(base, stamps))
            if formats:
                outline = outline_plan(self.opener.open(item, stamps), self.settings)
                return Order(item, stamps, outline, job, base, formats)
        if team.leads:
            say(f"{item.path.name} is already done.")
            job.remove()
        return None

    def estimate(self, order: Order) -> Depth:
        """Check that the result could be saved, and run the model."""
        clip, job, team = order.outline.clip, order.job, order.job.team
        with team.together():
            team.decide(lambda: self.outputs.check(clip, order.base, order.formats))
            team.decide(job.create)
            if self.outputs.needs_shots:
                shots = sample(clip, self.settings, self.runtime, job).shots
                team.decide(lambda: self.outputs.check_shots(clip, shots))
            return run_stages(self._model, order.outline, self.runtime, job).depth

    def save(self, order: Order, depth: Depth, runtime: Runtime) -> None:
        """Write the files, report them, and remove the job folder."""
        name = self._job_name(order.stamps)
        paths = self.outputs.write(depth, order.base, order.formats, name, runtime)
        for line in (*depth.all_notes(), depth_text(depth)):
            say(f"{order.item.path.name}: {line}", error=True)
        for path in paths:
            say(str(path))
        order.job.remove()

    def _formats_to_write(self, base: Path, stamps: Stamps) -> list[str]:
        settle_abandoned(base.parent)
        formats = []
        for name in self.outputs.formats:
            target = FORMATS[name].path(base)
            earlier = None if self.outputs.overwrite else finished_job(base, name)
            if earlier and earlier == self._job_name(stamps):
                continue
            if _file_identity(target) in self._protected:
                raise UserError(
                    f"The result would replace {target}, which is one of the inputs: choose "
                    "another output folder, or leave that input out."
                )
            if target.exists() and not self.outputs.overwrite:
                raise UserError(
                    f"{target} exists, but it was changed, or made from other footage, settings or "
                    "weights: choose another output folder, or pass --overwrite."
                )
            formats.append(name)
        return formats

    def _job_name(self, stamps: Stamps) -> str:
        """Return a fingerprint of all that the user chose, by which a finished result is known.

        Options count only where they differ from their defaults, so a later version may add some.
        """
        args, preset = self.args, asdict(PRESETS[self.args.preset])
        chosen = {name: x for name, x in asdict(self.settings).items() if x != preset[name]}
        chosen |= {name: getattr(args, name) for name in INPUT_OPTIONS if _is_set(args, name)}
        weights = self._choice.checkpoint.fingerprint
        return fingerprint(
            list(stamps), args.preset, sorted(chosen.items()), weights, self.outputs.fingerprint
        )

    @cached_property
    def _choice(self) -> ModelChoice:
        """The model is found when an input needs it, so that mistakes show before a download."""
        with self._loading():
            precision, runtime = self.settings.precision, self.runtime
            return choose_model(self.args.model, runtime.device, precision, runtime)

    @cached_property
    def _model(self) -> Model:
        choice = self._choice
        with self._loading(), lasting_objects():
            model = assemble(*choice)
            return compile_networks(model) if self.args.compile else model

    @contextmanager
    def _loading(self) -> Iterator[None]:
        self.model_failed = True
        yield
        self.model_failed = False


def _is_set(args: Namespace, name: str) -> bool:
    value = getattr(args, name)
    return bool(value) and value != "auto"


def _file_identity(path: Path) -> tuple[int, int | str] | None:
    """Return what is the same for all names of a file: links, or another case on Windows."""
    try:
        stat = path.stat()
    except OSError:
        return None
    return stat.st_dev, stat.st_ino or os.path.normcase(path.resolve())
