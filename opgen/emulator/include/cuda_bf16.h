// Stands in for CUDA's header of this name.
#pragma once
#include "cuda_fp16.h"

using __nv_bfloat16 = opgen_host::Float16<8>;
using __nv_bfloat162 = opgen_host::Pair16<8>;
using __nv_bfloat16_raw = opgen_host::Raw16<8>;
using __nv_bfloat162_raw = opgen_host::RawPair16<8>;
using nv_bfloat16 = __nv_bfloat16;
using nv_bfloat162 = __nv_bfloat162;

#define CUDART_ZERO_BF16 __ushort_as_bfloat16(0)
#define CUDART_ONE_BF16 __ushort_as_bfloat16(0x3f80)
#define CUDART_MAX_NORMAL_BF16 __ushort_as_bfloat16(0x7f7f)
#define CUDART_INF_BF16 __ushort_as_bfloat16(0x7f80)

OPGEN_16_FUNCTIONS(__nv_bfloat16, bfloat16)
