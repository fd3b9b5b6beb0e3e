"""The fuzzing loop, and the triage that turns what it saw into evidence."""
