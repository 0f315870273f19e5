"""Opening an input ahead of its turn, since that reads the whole file."""

from __future__ import annotations

from argparse import Namespace
from contextlib import suppress
from functools import partial

from ..core.clip import Clip
from ..core.runtime import Runtime
from ..errors import UserError
from .background import Background
from .inputs import Input, Stamps, open_input


class Opener:
    """Opens the inputs of one command, at most one of them ahead."""

    def __init__(self, args: Namespace, runtime: Runtime) -> None:
        self._args, self._runtime = args, runtime
        self._ahead: dict[tuple[Input, Stamps], Background[Clip]] = {}

    def start(self, item: Input) -> None:
        """Begin to open an input, in place of any that was begun before."""
        self.cancel()
        stamps = item.stamps()
        self._ahead[item, stamps] = Background(partial(open_input, item, self._args), self._runtime)

    def open(self, item: Input, stamps: Stamps) -> Clip:
        """Return an input's clip. One that failed or changed since `start` is opened again."""
        if opening := self._ahead.get((item, stamps)):
            with suppress(UserError, OSError):
                return opening.result()
        self.cancel()
        return open_input(item, self._args, self._runtime)

    def cancel(self) -> None:
        while self._ahead:
            self._ahead.popitem()[1].cancel()
