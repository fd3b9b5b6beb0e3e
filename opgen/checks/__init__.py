"""The rules, one to a file. A rule reads ops and observations, and never runs a kernel."""
