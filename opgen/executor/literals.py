"""Find the strings that a compiled kernel knows, with no source.

A compiler lays out a function's string literals together. So the names of its modes lie in the
shared library next to the message with which it refuses an unknown one.
"""

import mmap
import re
from functools import cache
from pathlib import Path

# A frame of the stack trace that torch appends, if it is not in one of torch's own libraries.
_LIBRARY = re.compile(r" from (/\S*/(?!libc10|libtorch)[^/\s]+):\d+\n")
_WORD = re.compile(rb"(?<=\0)[\w.+-]{2,24}(?=\0)")
# The rest of a message may have been put together as the kernel ran.
_OPENING = 14
_BYTES_AROUND = 160


def literals_beside(error: BaseException) -> tuple[str, ...]:
    text = str(error)
    library = _LIBRARY.search(text.partition("libtorch_python")[0])
    if not library or not Path(library[1]).is_file():  # One that was just built may be gone.
        return ()
    return _words_around(library[1], text[:_OPENING].partition("\n")[0])


@cache
def _words_around(library: str, opening: str) -> tuple[str, ...]:
    with open(library, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as image:
        at = image.find(b"\0" + opening.encode())
        around = image[max(at - _BYTES_AROUND, 0) : at + _BYTES_AROUND] if at >= 0 else b""
    return tuple(word.decode() for word in _WORD.findall(around))
