"""Which known word a misspelt one was meant to be."""

from collections.abc import Iterable

_SHORT_WORD, _LONG_WORD = 3, 10


def near_miss(word: str, known: Iterable[str]) -> str | None:
    """The closest known word, if `word` differs from it by case or one typo (two if long)."""
    typed = _folded(word)
    best: tuple[int, str] | None = None
    for candidate in known:
        allowed = _allowed_edits(candidate)
        if abs(len(typed) - len(candidate)) <= allowed:
            scored = _distance(typed, _folded(candidate)), candidate
            if scored[0] <= allowed and (best is None or scored < best):
                best = scored
    return best[1] if best else None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """The end of a message: a suggestion, or nothing."""
    meant = near_miss(word, known)
    return f"; did you mean `{meant}`?" if meant else ""


def _allowed_edits(word: str) -> int:
    if len(word) < _SHORT_WORD:
        return 0
    return 1 if len(word) < _LONG_WORD else 2


def _folded(word: str) -> str:
    return word.lower().replace("-", "_")


def _distance(left: str, right: str) -> int:
    """The edit distance, in which a swap of two neighbouring letters counts as one edit."""
    rows = [list(range(len(right) + 1))]
    for i, a in enumerate(left, 1):
        row = [i]
        for j, b in enumerate(right, 1):
            cost = min(row[j - 1] + 1, rows[-1][j] + 1, rows[-1][j - 1] + (a != b))
            if i > 1 and j > 1 and a == right[j - 2] and b == left[i - 2]:
                cost = min(cost, rows[-2][j - 2] + 1)
            row.append(cost)
        rows.append(row)
    return rows[-1][-1]
