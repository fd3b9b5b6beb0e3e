// What nvcc gives a .cu file before its first line.
#pragma once
#include "cuda_runtime.h"
#include "opgen_ptx.h"

// The votes of before CUDA 9, among whichever lanes arrive together.
OPGEN_INLINE unsigned __ballot(int vote) { return __ballot_sync(__activemask(), vote); }
OPGEN_INLINE int __any(int vote) { return __any_sync(__activemask(), vote); }
OPGEN_INLINE int __all(int vote) { return __all_sync(__activemask(), vote); }
inline unsigned __lanemask_lt() { return (1u << opgen_host::own_lane()) - 1; }

// A copy is made at once, so there is nothing to wait for.
OPGEN_INLINE void __pipeline_memcpy_async(void* to, const void* from, size_t size, size_t zeros = 0) {
  opgen_host::copy_bytes(to, from, size - zeros), opgen_host::fill_bytes((char*)to + size - zeros, 0, zeros);
}
inline void __pipeline_commit() {}
inline void __pipeline_wait_prior(size_t) {}

#define __assertfail(...) __trap()
