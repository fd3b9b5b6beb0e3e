"""See writes that leave no trace, because they store or restore the old value.

Inputs are put in a private mapping of a file. Until a page of it is written, it follows changes
made through a second, shared mapping; once written, it is a copy and does not.
"""

import mmap
import os
import tempfile
from typing import BinaryIO

_PAGE = mmap.PAGESIZE
_CAPACITY = 1024 * _PAGE


def watched_pages() -> "Pages | None":
    """None on a system whose private mappings do not follow their file."""
    pages = Pages()
    pages.lend("untouched", b"?")
    return None if pages.settle() else pages


def _nameless_file() -> BinaryIO:
    # conda's builds of Python lack `memfd_create`.
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("opgen"), "r+b")
    return tempfile.TemporaryFile()


class Pages:
    def __init__(self) -> None:
        with _nameless_file() as file:
            file.truncate(_CAPACITY)
            self._shared = mmap.mmap(file.fileno(), _CAPACITY, mmap.MAP_SHARED)
            self._private = mmap.mmap(file.fileno(), _CAPACITY, mmap.MAP_PRIVATE)
        self._loans: list[tuple[str, int, bytes]] = []
        self._used = 0

    def lend(self, name: str, image: bytes) -> bytes | memoryview:
        """Watched memory that holds `image`, or `image` itself if it is empty or too large."""
        start, stop = self._used, self._used + len(image)
        if not image or stop > _CAPACITY:
            return image
        self._shared[start:stop] = image
        self._loans.append((name, start, image))
        self._used = stop + -stop % _PAGE
        return memoryview(self._private)[start:stop]

    def settle(self) -> dict[str, bool]:
        """End all loans. For each name whose memory was written, whether its bytes changed."""
        written: dict[str, bool] = {}
        for name, start, image in self._loans:
            stop = start + len(image)
            has_changed = self._private[start:stop] != image
            if any(map(self._is_copy, range(start, stop, _PAGE))):
                written[name] = has_changed or written.get(name, False)
        if written:
            self._private.madvise(mmap.MADV_DONTNEED)
        self._loans, self._used = [], 0
        return written

    def _is_copy(self, offset: int) -> bool:
        self._shared[offset] = flipped = self._private[offset] ^ 0xFF
        return self._private[offset] != flipped
