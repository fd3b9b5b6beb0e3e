"""Ops as `torch.library` operators. Only `generated.torch_ops` leads here."""
