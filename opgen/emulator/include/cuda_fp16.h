// Stands in for CUDA's header of this name.
#pragma once
#include "narrow_floats.h"

using __half = opgen_host::Float16<5>;
using __half2 = opgen_host::Pair16<5>;
using __half_raw = opgen_host::Raw16<5>;
using half = __half;
using half2 = __half2;

OPGEN_16_FUNCTIONS(__half, half)
