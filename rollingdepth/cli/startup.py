"""Starting and ending the command line's process sooner. Nothing here may run inside a host."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def lasting_objects() -> Iterator[None]:
    """Keep the garbage collector away from all that exists at the end of this block.

    Importing torch and diffusers makes hundreds of thousands of objects that last to the end.
    Searching them for garbage, again and again and once more at exit, would take seconds.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
