"""A CUDA device in host memory. Its front ends share one set of faults and one journal."""
