"""Let long work say how far it is, without knowing who listens."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

Advance = Callable[[float], None]
Listener = Callable[[str, float], AbstractContextManager[Advance]]

COMPILING = "Compiling, which happens once after installing"

_listeners: list[Listener] = []


def task(name: str, total: float = 0) -> AbstractContextManager[Advance]:
    """Announce a task. The context gives a function to call with each amount done. 0 is no known total."""
    return _listeners[-1](name, total) if name and _listeners else nullcontext(lambda amount: None)


@contextmanager
def listen(listener: Listener) -> Iterator[None]:
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.pop()
