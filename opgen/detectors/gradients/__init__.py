"""The detectors of backward passes, for torch's autograd and for a registry's formulas."""
