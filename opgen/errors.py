"""The one exception that the command line turns into exit status 2."""

# How an op's reason for not being checked begins, when the fault is ours. That is status 2 too.
OWN_FAULT = "opgen itself failed on it"


class OpgenError(Exception):
    """opgen could not do what was asked. The message is complete, and written for the user."""
