"""Calls as plain data: how they are made up, mutated and stored. Nothing here runs a kernel."""
