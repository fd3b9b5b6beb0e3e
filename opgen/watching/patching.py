"""Stand in for an attribute of another library while a watch lasts."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def patched(owner: object, name: str, stand_in: object) -> Iterator[None]:
    """Give a class or a module this attribute, which a class may only have inherited.

    The stand-in must pass on the calls that are not its watch's. It is left in place if another
    has since been put on top of it, as by a watch in another thread.
    """
    original = vars(owner).get(name)
    setattr(owner, name, stand_in)
    try:
        yield
    finally:
        if vars(owner).get(name) is stand_in:
            if original is None:
                delattr(owner, name)
            else:
                setattr(owner, name, original)
