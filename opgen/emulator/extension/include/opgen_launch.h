// How host code reaches the device. rewriting.py turns kernels and launches into these calls.
//
// As with nvcc, calling a kernel runs a stub on the host. The stub stages the kernel's body as a
// closure over its parameters, and `start` then runs a copy of that in each thread.
#pragma once
#include <cuda_on_host.h>
#include <opgen_device.h>

#include "cuda.h"

using cudaStream_t = CUstream;

namespace opgen_host {

void stage_bytes(const char* name, int most_threads, void (*thread)(), const void* body, Size size);
void start(dim3 grid, dim3 block, Size dynamic_shared = 0, cudaStream_t stream = nullptr);
void allow_shared(const void* kernel, int bytes);
// A call of the runtime's uses this memory. It throws if the memory is too short.
void use_memory(const char* call, const void* start, Size size, bool writes, cudaStream_t stream);
void wait_for_device(const char* call);

[[noreturn]] OPGEN_INLINE void absent(const char* construct) {
  if (!in_kernel()) opgen_not_covered(construct);
  not_covered(construct);
}

// GCC has no hook for a struct that is passed straight from memory, so every call is inlined.
template <class Body> __attribute__((flatten)) void run_thread() {
  alignas(Body) char copy[sizeof(Body)];
  copy_argument(0, copy, sizeof(Body));
  Body(*reinterpret_cast<Body*>(copy))();
}

template <class Body> OPGEN_INLINE void stage(const char* name, int most_threads, Body body) {
#if __has_builtin(__builtin_clear_padding)
  // The closure is searched for pointers, and padding may hold stale ones.
  if constexpr (std::is_trivially_copyable_v<Body>) __builtin_clear_padding(&body);
#endif
  stage_bytes(name, most_threads, run_thread<Body>, &body, sizeof body);
}

constexpr int launch_bound(int threads = 0, int = 0, int = 0) { return threads; }

}  // namespace opgen_host

#ifdef __CUDACC__
// These stay in the preprocessor's output, where they are rewritten.
#define __global__ __global__
#define __shared__ __shared__
#define __launch_bounds__(...) __launch_bounds__(__VA_ARGS__)
#else
#define __global__
#define __shared__ static
#define __launch_bounds__(...)
#endif
#define __cluster_dims__(...)
#define __inline_hint__
#define __builtin_align__ __align__
