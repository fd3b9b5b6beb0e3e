// Enough of CUDA for a C++ compiler to run a kernel on the CPU, one thread at a time.
#pragma once
#define OPGEN_HOST

#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define __global__
#define __device__
#define __host__
#define __constant__
#define __shared__ static
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))

struct dim3 { unsigned x, y, z; };
static dim3 threadIdx, blockIdx, blockDim, gridDim;
static constexpr int warpSize = 32;

#define OPGEN_VECTORS(name, T)                                                   \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                             \
  struct name##3 { T x, y, z; };                                                 \
  struct alignas(sizeof(T) > 4 ? 16 : 4 * sizeof(T)) name##4 { T x, y, z, w; };  \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }                     \
  inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }             \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
OPGEN_VECTORS(float, float)
OPGEN_VECTORS(double, double)
OPGEN_VECTORS(int, int)
OPGEN_VECTORS(uint, unsigned)
OPGEN_VECTORS(uchar, unsigned char)

// As on the device, a NaN loses to a number.
template <class A, class B> auto min(A a, B b) -> decltype(a + b) { return b < a || a != a ? b : a; }
template <class A, class B> auto max(A a, B b) -> decltype(a + b) { return b > a || a != a ? b : a; }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
template <class T> auto rsqrt(T x) { return 1 / sqrt(x); }
template <class T> auto normcdf(T x) { return erfc(-x / sqrt(T(2))) / 2; }
inline float normcdff(float x) { return normcdf(x); }
inline float __fdividef(float a, float b) { return a / b; }
inline float __saturatef(float x) { return min(max(x, 0.0f), 1.0f); }
#define __expf expf
#define __logf logf
#define __log2f log2f
#define __sinf sinf
#define __cosf cosf
#define __powf powf
#define __popc __builtin_popcount
#define __popcll __builtin_popcountll
template <class T> T __ldg(const T* address) { return *address; }
inline void __threadfence() {}
inline void __threadfence_block() {}

// Threads never run side by side, so plain arithmetic is atomic.
#define OPGEN_ATOMIC(name, value)                      \
  template <class T, class U> T name(T* at, U given) { \
    const T old = *at, operand = given;                \
    *at = value;                                       \
    return old;                                        \
  }
OPGEN_ATOMIC(atomicAdd, old + operand)
OPGEN_ATOMIC(atomicSub, old - operand)
OPGEN_ATOMIC(atomicMin, min(old, operand))
OPGEN_ATOMIC(atomicMax, max(old, operand))
OPGEN_ATOMIC(atomicAnd, old & operand)
OPGEN_ATOMIC(atomicOr, old | operand)
OPGEN_ATOMIC(atomicXor, old ^ operand)
OPGEN_ATOMIC(atomicExch, operand)
template <class T, class U, class V> T atomicCAS(T* at, U expected, V value) {
  const T old = *at;
  if (old == T(expected)) *at = value;
  return old;
}

namespace opgen_host {

template <class To, class From> To bit_cast(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

inline float half_value(unsigned short bits) {
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  const float size = exponent == 31 ? (fraction ? NAN : INFINITY)
      : exponent ? ldexpf(1024 + fraction, exponent - 25) : ldexpf(fraction, -24);
  return bits >> 15 ? -size : size;
}

inline unsigned short half_bits(float value) {
  const unsigned sign = signbit(value) ? 0x8000 : 0;
  const float size = fabsf(value);
  if (size != size) return sign | 0x7e00;
  if (size >= 65520) return sign | 0x7c00;
  // Rounding up to 2048 carries into the exponent, as it should.
  const int exponent = size < 0x1p-14f ? -14 : ilogbf(size);
  return sign | (((exponent + 14) << 10) + (int)nearbyintf(ldexpf(size, 10 - exponent)));
}

constexpr int kMaxThreads = 1024;
alignas(128) static char dynamic_shared[256 << 10];

inline void enter_thread(unsigned rank) {
  threadIdx = {rank % blockDim.x, rank / blockDim.x % blockDim.y, rank / blockDim.x / blockDim.y};
}

}  // namespace opgen_host

inline int __float_as_int(float x) { return opgen_host::bit_cast<int>(x); }
inline unsigned __float_as_uint(float x) { return opgen_host::bit_cast<unsigned>(x); }
inline float __int_as_float(int x) { return opgen_host::bit_cast<float>(x); }
inline float __uint_as_float(unsigned x) { return opgen_host::bit_cast<float>(x); }
inline long long __double_as_longlong(double x) { return opgen_host::bit_cast<long long>(x); }
inline double __longlong_as_double(long long x) { return opgen_host::bit_cast<double>(x); }

#ifdef OPGEN_BARRIERS
#include "barriers.h"
#else
namespace opgen_host {
template <class Thread> void run_block(unsigned threads, Thread& thread) {
  for (unsigned rank = 0; rank < threads; ++rank) {
    enter_thread(rank);
    thread();
  }
}
}  // namespace opgen_host
#endif

namespace opgen_host {

template <class T> T argument(const void* bytes) {
  alignas(T) char copy[sizeof(T)];
  memcpy(copy, bytes, sizeof(T));
  return *reinterpret_cast<T*>(copy);
}

template <int... I> struct Positions {};
template <int N, int... I> struct Count : Count<N - 1, N - 1, I...> {};
template <int... I> struct Count<0, I...> : Positions<I...> {};

template <class... Parameters, int... I>
void call(void (*kernel)(Parameters...), void** arguments, Positions<I...>) {
  kernel(argument<Parameters>(arguments[I])...);
}

// As with cuLaunchKernel, `arguments` holds the address of each argument's bytes.
// Returns false if their number is wrong.
template <class... Parameters>
bool launch(void (*kernel)(Parameters...), const dim3* sizes, int count, void** arguments) {
  if (count != sizeof...(Parameters)) return false;
  gridDim = sizes[0];
  blockDim = sizes[1];
  auto thread = [&] { call(kernel, arguments, Count<sizeof...(Parameters)>()); };
  for (blockIdx.z = 0; blockIdx.z < gridDim.z; ++blockIdx.z)
    for (blockIdx.y = 0; blockIdx.y < gridDim.y; ++blockIdx.y)
      for (blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x)
        run_block(blockDim.x * blockDim.y * blockDim.z, thread);
  return true;
}

}  // namespace opgen_host
