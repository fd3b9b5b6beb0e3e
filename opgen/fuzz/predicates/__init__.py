"""The predicates of which a condition is made, each fitted to the neighbours of a failing case."""
