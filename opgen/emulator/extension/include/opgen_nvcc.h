// What nvcc gives a .cu file before its first line.
#pragma once
#include "cuda_runtime.h"
#include "opgen_ptx.h"

// The votes of before CUDA 9, among whichever lanes arrive together.
OPGEN_INLINE unsigned __ballot(int vote) { return __ballot_sync(__activemask(), vote); }
OPGEN_INLINE int __any(int vote) { return __any_sync(__activemask(), vote); }
OPGEN_INLINE int __all(int vote) { return __all_sync(__activemask(), vote); }
inline unsigned __lanemask_lt() { return (1u << opgen_host::own_lane()) - 1; }
#define __assertfail(...) __trap()
