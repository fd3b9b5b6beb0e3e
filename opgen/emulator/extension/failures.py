"""Why a file does not build: the construct that the emulated device lacks, and its line."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from opgen.emulator.faults import NotCoveredError, SourceLine, UnavailableError

_ERROR = re.compile(r"^(.+?):(\d+):(?:\d+:)? (fatal )?error: (.*)", re.MULTILINE)
_PLACE = re.compile(r"^(?:In file included from | +from )?(.+?):(\d+)[:,]", re.MULTILINE)
# By the names in a message, in its line of source, or in the path of its header.
_CONSTRUCTS = {
    "CUTLASS": r"\b(?:cutlass|cute)(?:/|::|')",
    "tensor cores": r"\b(?:nvcuda|wmma)\b",
    "cuBLAS": r"\b(?:cublas|CUBLAS)",
    "cuDNN": r"\b(?:cudnn|CUDNN)",
    "cuFFT": r"\bcufft",
    "cuSOLVER": r"\bcusolver",
    "cuSPARSE": r"\bcusparse",
    "NCCL": r"\bnccl",
    "NVRTC": r"\bnvrtc",
    "ROCm": r"\b(?:hip|hipcub|rocprim|rocm)/|__hip_|amdgcn",
    "textures": r"\b(?:cudaTextureObject_t|tex[123]D\w*)",
    "CUDA's driver API": r"'(?:cu[A-Z]|CU[a-z_])",
}


@dataclass(frozen=True)
class Failure:
    """`construct` is empty if the compiler's `message` is all that is known."""

    construct: str
    message: str
    path: str
    line: int
    log: str
    is_fatal: bool = False

    @classmethod
    def parse(cls, log: str, file: str, is_users: Callable[[str], bool]) -> "Failure":
        """The first error, at the innermost line of the user's that led to it."""
        if not (error := _ERROR.search(log)):
            return cls("", log.strip().partition("\n")[0] or "no message", file, 1, log, True)
        places = [(error[1], error[2]), *_PLACE.findall(log, 0, error.start())]
        path, line = next((place for place in places if is_users(place[0])), (file, 1))
        clues = error[4], SourceLine.at(error[1], int(error[2])).text, error[1]
        named = (
            name for clue in clues for name, sign in _CONSTRUCTS.items() if re.search(sign, clue)
        )
        return cls(next(named, ""), error[4], path, int(line), log, bool(error[3]))

    @property
    def is_in_assertion(self) -> bool:
        return bool(re.search(r"\bassert\s*\(", SourceLine.at(self.path, self.line).text))

    def error(self) -> UnavailableError:
        line = SourceLine.at(self.path, self.line)
        if self.construct:
            return NotCoveredError(self.construct, line)
        return UnavailableError(f"g++ rejects {line} for the emulated device: {self.message}")
