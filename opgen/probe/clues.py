"""Read what a kernel's error message says about the input that it wants."""

import re
from functools import lru_cache
from typing import NamedTuple

from opgen.backends.base import Shape

_DTYPE_WORDS = {
    "float": ("float32",),
    "floating": ("float32",),
    "double": ("float64",),
    "half": ("float16",),
    "fp16": ("float16",),
    "bf16": ("bfloat16",),
    "long": ("int64",),
    "int": ("int32", "int64"),
    "integer": ("int64", "int32"),
    "integral": ("int64", "int32"),
    "short": ("int16",),
    "char": ("int8",),
    "byte": ("uint8",),
    "boolean": ("bool",),
    "complex": ("complex64",),
    "complexfloat": ("complex64",),
    "complexdouble": ("complex128",),
    "float8": ("float8_e4m3fn", "float8_e5m2"),
    "fp8": ("float8_e4m3fn", "float8_e5m2"),
}
_FORM_WORDS = {
    "sparse": ("sparse_coo", "sparse_csr"),
    "coordinate": ("sparse_coo",),
    "compressed": ("sparse_csr", "sparse_csc"),
    "csr": ("sparse_csr",),
    "quantized": ("quint8", "qint8"),
    "quantizer": ("quint8",),
    "qtensor": ("quint8",),
    "nested": ("nested",),
    "mkldnn": ("mkldnn",),
}
# The names under which messages speak of the first argument.
_FIRST_ARGUMENT = frozenset({"input", "self", "tensor"})
_LARGEST_SIZE = 4096


class Clues(NamedTuple):
    """`topic` is the message without its numbers: a new one means that the search got further."""

    topic: str = ""
    arguments: tuple[str, ...] = ()
    numbers: tuple[int, ...] = ()
    shapes: tuple[Shape, ...] = ()
    dtypes: tuple[str, ...] = ()
    forms: tuple[str, ...] = ()
    strings: tuple[str, ...] = ()


@lru_cache(4096)
def read_clues(message: str, arguments: tuple[str, ...], dtypes: tuple[str, ...]) -> Clues:
    message = message.partition(": ")[2] or message
    # Where in the kernel's source it failed is no clue.
    text = re.sub(r'"?[\w./-]+\.(?:cpp|h|cu|py)"?:\d+|\(\w+\.cpp:\d+\)', "", message)
    words = re.findall(r"[a-z_][a-z0-9_]*", text.lower())
    squeezed = {word.replace("_", "") for word in words}
    mentioned = [name for name in arguments if name.lower().replace("_", "") in squeezed]
    if arguments and squeezed & _FIRST_ARGUMENT:
        mentioned.append(arguments[0])
    bare = [
        word.removeprefix("k") if word[1:] in (*_DTYPE_WORDS, *dtypes) else word for word in words
    ]
    named = [d for word in bare for d in _DTYPE_WORDS.get(word, (word,)) if d in dtypes]
    numbers = [int(n) for n in re.findall(r"(?<![A-Za-z_.\d])\d{1,4}(?!\d|\.\d)", text)]
    lists = re.findall(r"[\[({](\d{1,3}(?:, ?\d{1,3})*),?[\])}]", text) + re.findall(
        r"\b(\d{1,3}(?:x\d{1,3})+)\b", text
    )
    quoted = re.findall(r"""['"`]([\w.+-]{1,24})['"`]""", text)
    offered = re.search(
        r"(?:one of|either|must be|expected|supported|choose from)\b(.*)", text, re.I
    )
    return Clues(
        re.sub(r"[-\d, x]*\d|\b(?:[Ff]loat|Double|Half|Long|Int|Bool|Byte|Char)\w*", "#", text)[
            :160
        ],
        tuple(dict.fromkeys(mentioned)),
        tuple(dict.fromkeys(n for n in numbers if n <= _LARGEST_SIZE)),
        tuple(dict.fromkeys(tuple(map(int, re.findall(r"\d+", found))) for found in lists)),
        tuple(dict.fromkeys(named)),
        tuple(dict.fromkeys(f for word in words for f in _FORM_WORDS.get(word, ()))),
        tuple(dict.fromkeys(quoted + (re.findall(r"[\w-]+", offered[1])[:16] if offered else []))),
    )
