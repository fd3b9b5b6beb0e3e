// Enough of CUDA for a C++ compiler to run a kernel on the CPU, under the sanitizer.
// Like NVRTC, it includes none of the system's headers.
#pragma once
#define OPGEN_HOST

#include "sanitizer/interface.h"

// GCC has no hook for a struct that is passed straight from memory, so every call is inlined.
#define __global__ __attribute__((flatten))
#define __device__
#define __host__
#define __constant__ __attribute__((used))
#define __managed__
#define __grid_constant__
// The symbol table then tells shared variables from all others. The alignment puts room between them.
#define __shared__ thread_local __attribute__((used, aligned(1 << 16)))
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_assume(condition) ((void)0)
#define NULL __null
// A fault is reported at the line that called such a function.
#define OPGEN_INLINE inline __attribute__((always_inline))

using size_t = __SIZE_TYPE__;
using ptrdiff_t = __PTRDIFF_TYPE__;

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

extern "C" int printf(const char*, ...);
#define assert(condition) ((condition) ? (void)0 : opgen_host::trap())
OPGEN_INLINE void __trap() { opgen_host::trap(); }
OPGEN_INLINE void* memcpy(void* to, const void* from, size_t size) {
  return opgen_host::copy_bytes(to, from, size), to;
}
OPGEN_INLINE void* memset(void* to, int byte, size_t size) {
  return opgen_host::fill_bytes(to, byte, size), to;
}
OPGEN_INLINE void* operator new(size_t, void* place) noexcept { return place; }

#define OPGEN_LOAD(name) template <class T> OPGEN_INLINE T name(const T* at) { return *at; }
#define OPGEN_STORE(name) \
  template <class T, class U> OPGEN_INLINE void name(T* at, U value) { *at = value; }
OPGEN_LOAD(__ldg) OPGEN_LOAD(__ldca) OPGEN_LOAD(__ldcg) OPGEN_LOAD(__ldcs) OPGEN_LOAD(__ldlu)
OPGEN_STORE(__stwb) OPGEN_STORE(__stcg) OPGEN_STORE(__stcs) OPGEN_STORE(__stwt)

namespace opgen_host {

template <bool Holds> struct Require {};
template <> struct Require<true> { using Type = int; };
template <bool Holds> using If = typename Require<Holds>::Type;

template <class T> constexpr bool kIsNumber = !__is_class(T) && !__is_union(T);
template <class T> constexpr bool kIsFloating = false;
template <> constexpr bool kIsFloating<float> = true;
template <> constexpr bool kIsFloating<double> = true;

template <class To, class From> OPGEN_INLINE To bit_cast(From from) {
  To to{};
  __builtin_memcpy(&to, &from, sizeof to < sizeof from ? sizeof to : sizeof from);
  return to;
}

// `extern __shared__ T name[]` is rewritten as a pointer that is set from this.
struct DynamicShared {
  template <class T> operator T*() const { return static_cast<T*>(dynamic_shared()); }
};

}  // namespace opgen_host

namespace std {
template <class T> constexpr T&& move(T& value) { return static_cast<T&&>(value); }
template <class T, class U> constexpr T&& forward(U&& value) { return static_cast<T&&>(value); }
}  // namespace std

#include "device_math.h"
#include "entry.h"
#include "intrinsics.h"
#include "synchronization.h"
