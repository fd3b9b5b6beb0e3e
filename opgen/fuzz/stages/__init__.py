"""Stages propose cases. The fuzzer decides which stage goes next, and runs what it proposes."""
