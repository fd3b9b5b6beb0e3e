// Stands in for CuPy's header of this name, as far as a kernel's own statements use it.
#pragma once

#ifndef M_PI
#define M_PI 3.14159265358979323846
#endif
#define CUPY_FOR(i, n) \
  for (ptrdiff_t i = ptrdiff_t(blockIdx.x) * blockDim.x + threadIdx.x; i < (n); i += ptrdiff_t(blockDim.x) * gridDim.x)
