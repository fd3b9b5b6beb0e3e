"""What a kernel's source says about the inputs that it accepts, and those that change its path."""
