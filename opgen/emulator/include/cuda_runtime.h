// Stands in for CUDA's header of this name, which gives device code nothing that it lacks.
