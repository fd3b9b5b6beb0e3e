// Stands in for CuPy's header of this name.
#pragma once
#include "../thrust/complex.h"

using thrust::complex;
