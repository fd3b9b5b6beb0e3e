"""Split what a kernel raised into its message and the place of the check that failed."""

import re
import traceback
from zlib import crc32

from opgen.executor.execution import RaiseSite

_LONGEST_MESSAGE = 800
# torch appends this under TORCH_SHOW_CPP_STACKTRACES, with one line for each frame.
_RAISED_FROM = re.compile(r"\n?Exception raised from (\S+) at \S+:(\d+) .*\n")
_NATIVE_TRACE = "C++ CapturedTraceback:"
_FRAME = re.compile(r"/([^/\n]+:\d+)\n")
# Logging macros open with the time, which would make no two runs alike.
_TIMESTAMP = re.compile(r"^\[?[FEWI]\d{4} [\d:.]+ (?:\d+ )?(\S+)\]")
# A check is known by its innermost frames. The outer ones are the dispatcher's and Python's.
_MOST_FRAMES = 7


def read_rejection(error: BaseException) -> tuple[str, RaiseSite]:
    # Triton wraps an error of a kernel in one for each function, whose text is mostly source.
    while type(error).__module__ == "triton.compiler.errors" and error.__cause__:
        error = error.__cause__
    text = _TIMESTAMP.sub(r"\1", getattr(error, "error_message", None) or str(error))
    frames = [(f.f_code.co_name, line) for f, line in traceback.walk_tb(error.__traceback__)]
    stack = [f"{function}:{line}" for function, line in frames]
    function, line = frames[-1] if frames else ("", 0)
    if origin := _RAISED_FROM.search(text):
        native = _FRAME.findall(text[origin.end() :].partition("libtorch_python")[0])
        stack += reversed([frame for frame in native if "libc10." not in frame][:_MOST_FRAMES])
        text, function, line = text[: origin.start()], origin[1], int(origin[2])
    message = text.partition(_NATIVE_TRACE)[0][:_LONGEST_MESSAGE].strip() or type(error).__name__
    return message, RaiseSite(_digest(stack), _digest([function, *stack[:-1]]), line)


def _digest(frames: list[str]) -> int:
    return crc32(" ".join(frames).encode())
