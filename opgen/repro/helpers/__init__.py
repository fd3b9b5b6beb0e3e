"""Functions that many claims name. A script gets a copy of the source of those that it needs."""
