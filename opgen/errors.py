"""The one exception that the command line turns into exit status 2."""


class OpgenError(Exception):
    """opgen could not do what was asked. The message is complete, and written for the user."""
