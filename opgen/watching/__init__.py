"""Check the calls that a real program makes."""
