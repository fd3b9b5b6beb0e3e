"""opgen: an operator schema linter and code generator.

The names in `__all__` are the Python API. Each is loaded on first use, since generated code and the
pytest plugin import this package too.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.2.0"
__all__ = ["CheckError", "Finding", "OpgenError", "Report", "check", "watch"]

if TYPE_CHECKING:
    from opgen.errors import OpgenError
    from opgen.watching.one_op import check
    from opgen.watching.public import CheckError, Finding, Report
    from opgen.watching.watcher import watch
else:
    _HOMES = {
        "CheckError": "opgen.watching.public",
        "Finding": "opgen.watching.public",
        "OpgenError": "opgen.errors",
        "Report": "opgen.watching.public",
        "check": "opgen.watching.one_op",
        "watch": "opgen.watching.watcher",
    }

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'opgen' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
