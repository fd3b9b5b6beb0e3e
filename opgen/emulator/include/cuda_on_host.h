// Enough of CUDA for a C++ compiler to run a kernel on the CPU, under the sanitizer.
// What it needs of the standard library comes from freestanding.h or from the system.
#pragma once
#define OPGEN_HOST

#ifndef __CUDACC_RTC__  // nvcc gives every file these.
#include <assert.h>
#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmath>
#include <limits>
#include <new>
#include <type_traits>
#include <utility>
#endif

#include "sanitizer/interface.h"

#define __device__
#define __host__
#define __constant__ __attribute__((used))
#define __managed__
#define __grid_constant__
#define __forceinline__ inline
#define __maxnreg__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_assume(condition) ((void)0)
// A fault is reported at the line that called such a function.
#define OPGEN_INLINE inline __attribute__((always_inline))

struct dim3 : uint3 {
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : uint3{x, y, z} {}
  constexpr dim3(uint3 sizes) : uint3(sizes) {}
};
extern const uint3 threadIdx, blockIdx, blockDim, gridDim;
static constexpr int warpSize = 32;

#define OPGEN_VECTORS(name, T)                                                   \
  struct name##1 { T x; };                                                       \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                             \
  struct alignas(sizeof(T) > 4 ? 16 : 4 * sizeof(T)) name##4 { T x, y, z, w; };  \
  inline name##1 make_##name##1(T x) { return {x}; }                             \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }                     \
  inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }             \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
#define OPGEN_ALL_VECTORS(name, T) struct name##3 { T x, y, z; }; OPGEN_VECTORS(name, T)
OPGEN_VECTORS(uint, unsigned)
OPGEN_ALL_VECTORS(char, signed char)
OPGEN_ALL_VECTORS(uchar, unsigned char)
OPGEN_ALL_VECTORS(short, short)
OPGEN_ALL_VECTORS(ushort, unsigned short)
OPGEN_ALL_VECTORS(int, int)
OPGEN_ALL_VECTORS(long, long)
OPGEN_ALL_VECTORS(ulong, unsigned long)
OPGEN_ALL_VECTORS(longlong, long long)
OPGEN_ALL_VECTORS(ulonglong, unsigned long long)
OPGEN_ALL_VECTORS(float, float)
OPGEN_ALL_VECTORS(double, double)

OPGEN_INLINE void __trap() { opgen_host::trap(); }
OPGEN_INLINE void __brkpt() { opgen_host::trap(); }

#define OPGEN_LOAD(name) template <class T> OPGEN_INLINE T name(const T* at) { return *at; }
#define OPGEN_STORE(name) \
  template <class T, class U> OPGEN_INLINE void name(T* at, U value) { *at = value; }
OPGEN_LOAD(__ldg) OPGEN_LOAD(__ldca) OPGEN_LOAD(__ldcg) OPGEN_LOAD(__ldcs) OPGEN_LOAD(__ldlu)
template <class T> OPGEN_INLINE T __ldcv(const T* at) { return *static_cast<const volatile T*>(at); }
OPGEN_STORE(__stwb) OPGEN_STORE(__stcg) OPGEN_STORE(__stcs) OPGEN_STORE(__stwt)

namespace opgen_host {

// CUDA's types are global, so a call on one finds these from any namespace.
using ::__ldg, ::__ldca, ::__ldcg, ::__ldcs, ::__ldlu, ::__ldcv;
using ::__stwb, ::__stcg, ::__stcs, ::__stwt;

template <bool Holds> struct Require {};
template <> struct Require<true> { using Type = int; };
template <bool Holds> using If = typename Require<Holds>::Type;

template <class T> constexpr bool kIsNumber = !__is_class(T) && !__is_union(T);
template <class T> constexpr bool kIsFloating = false;
template <> constexpr bool kIsFloating<float> = true;
template <> constexpr bool kIsFloating<double> = true;

// The sizes may differ, and `To` needs no default constructor.
template <class To, class From> OPGEN_INLINE To bit_cast(From from) {
  alignas(To) char to[sizeof(To)] = {};
  __builtin_memcpy(to, &from, sizeof to < sizeof from ? sizeof to : sizeof from);
  return *reinterpret_cast<To*>(to);
}

// `extern __shared__ T name[]` is rewritten as a pointer that is set from this.
struct DynamicShared {
  template <class T> operator T*() const { return static_cast<T*>(dynamic_shared()); }
};

}  // namespace opgen_host

#ifdef __CUDACC_RTC__
#include "freestanding.h"
#endif
#include "device_math.h"
#include "entry.h"
#include "intrinsics.h"
#include "packed_integers.h"
#include "synchronization.h"
