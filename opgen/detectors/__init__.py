"""One detector to a file: it checks a call, and writes the assertion that proves a fault."""
