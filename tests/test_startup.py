"""What the command line does to start sooner."""

import gc
import weakref

import pytest

from rollingdepth.cli.startup import lasting_objects


class Cycle:
    def __init__(self):
        self.itself = self


def test_garbage_is_collected_again_even_after_a_failed_start():
    with pytest.raises(SystemExit), lasting_objects():
        assert not gc.isenabled()
        raise SystemExit
    later = weakref.ref(Cycle())
    gc.collect()
    assert gc.isenabled()
    assert later() is None
