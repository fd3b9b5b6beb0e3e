// Stands in for CUDA's header of this name.
#pragma once
#include "narrow_floats.h"

using __half = opgen_host::Float16<5>;
using __half2 = opgen_host::Pair16<5>;
using __half_raw = opgen_host::Raw16<5>;
using __half2_raw = opgen_host::RawPair16<5>;
using __nv_half = __half;
using __nv_half2 = __half2;
using nv_half = __half;
using nv_half2 = __half2;
using half = __half;
using half2 = __half2;

#define CUDART_ZERO_FP16 __ushort_as_half(0)
#define CUDART_ONE_FP16 __ushort_as_half(0x3c00)
#define CUDART_MAX_NORMAL_FP16 __ushort_as_half(0x7bff)
#define CUDART_INF_FP16 __ushort_as_half(0x7c00)

OPGEN_16_FUNCTIONS(__half, half)
