"""opgen: an operator schema linter and code generator."""

__version__ = "0.1.0"
