"""What the source of a kernel, in any language, says about the calls that it takes."""
