"""Rules that judge what a kernel was seen to do."""
