"""Operator schemas: the model, its parser, and the variants that follow from one."""
