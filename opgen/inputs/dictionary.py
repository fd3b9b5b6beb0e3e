"""The constants that a kernel is known to tell apart, from its code and from its messages."""

from collections import defaultdict
from collections.abc import Iterable
from math import isfinite

from opgen.dtypes import DTYPES
from opgen.sources.hints.model import Aspect, KernelHints

Constant = int | float | str

_MOST_NUMBERS = 48
_LARGEST_NUMBER = 2**62
# A larger constant is a threshold, and no size for every dimension of a first guess.
_LARGEST_SIZE = 512
# The constants of these are values to try for one argument. Those of the rest are sizes.
_OF_ONE_ARGUMENT = (Aspect.VALUE, Aspect.ELEMENT, Aspect.DTYPE)


class Dictionary:
    """Constants in the order in which they were met. Some are tied to one argument."""

    def __init__(self) -> None:
        self._constants: dict[Constant, None] = {}
        self._tied: defaultdict[str, dict[Constant, None]] = defaultdict(dict)

    def __len__(self) -> int:
        return len(self._constants) + sum(map(len, self._tied.values()))

    def add(self, constants: Iterable[Constant], argument: str = "") -> None:
        (self._tied[argument] if argument else self._constants).update(dict.fromkeys(constants))

    def tied_to(self, argument: str) -> list[Constant]:
        return list(self._tied.get(argument, ()))

    def has(self, value: object, argument: str) -> bool:
        known = value in self._constants or value in self._tied.get(argument, ())
        return type(value) in (int, float, str) and known

    def strings(self, argument: str = "") -> list[str]:
        return [each for each in self._for(argument) if isinstance(each, str)]

    def dtypes(self, argument: str = "") -> list[str]:
        return [each for each in self.strings(argument) if each in DTYPES]

    def numbers(self, argument: str = "") -> list[int | float]:
        numbers = (each for each in self._for(argument) if not isinstance(each, str))
        return [n for n in numbers if isfinite(n) and abs(n) < _LARGEST_NUMBER][:_MOST_NUMBERS]

    def sizes(self) -> list[int]:
        return [n for n in self._constants if isinstance(n, int) and 1 < n <= _LARGEST_SIZE]

    def _for(self, argument: str) -> list[Constant]:
        return list(self._tied.get(argument, {}) | self._constants)


def dictionary_of(hints: KernelHints) -> Dictionary:
    dictionary = Dictionary()
    for quantity, constants in hints.compared.items():
        argument = quantity.argument if quantity.aspect in _OF_ONE_ARGUMENT else ""
        dictionary.add((each for each in constants if type(each) is not bool), argument)
    for name, dtypes in hints.dtypes.items():
        dictionary.add(dtypes, name)
    dictionary.add(each for each in hints.constants if isinstance(each, str))
    return dictionary
