"""From a registry to Python: every file is planned in memory, and only then written."""
