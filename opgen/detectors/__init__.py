"""One check to a file: what it looks for in a call, and the claim that proves it."""
