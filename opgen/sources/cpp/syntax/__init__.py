"""A tolerant parser of C++, which needs no headers and parses a body only when it is asked."""
