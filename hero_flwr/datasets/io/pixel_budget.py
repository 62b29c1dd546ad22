"""A limit on the pixels that all decoding threads hold at once, and so on their memory."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class PixelBudget:
    def __init__(self, pixels: int) -> None:
        self._free = pixels
        self._changed = threading.Condition()

    @contextmanager
    def holding(self, pixels: int) -> Iterator[None]:
        """Wait until `pixels` are free. They must not exceed the whole budget."""
        with self._changed:
            self._changed.wait_for(lambda: pixels <= self._free)
            self._free -= pixels
        try:
            yield
        finally:
            with self._changed:
                self._free += pixels
                self._changed.notify_all()


@contextmanager
def whole_blocks(pixels: int) -> Iterator[None]:
    """Have Pillow allocate an image of up to `pixels` in one piece, which goes back to the system when it is freed.

    Its usual pieces of 16 MiB stay with the thread that used them, so each thread would keep a large image's memory.
    """
    from PIL.Image import core

    before = core.get_block_size()
    core.set_block_size(1 << (4 * pixels).bit_length())
    try:
        yield
    finally:
        core.set_block_size(before)
