"""Repairs: planned on schemas, made as the smallest edits to the text, and checked."""
