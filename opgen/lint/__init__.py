"""A lint run: read, run, judge, select."""
