"""Rules about a project: whether its kernels and its generated code fit its registry."""
