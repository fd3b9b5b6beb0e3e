"""Tell a well-formed call from one that breaks a precondition which the kernel does not check."""
