// What NVRTC gives a kernel in place of the standard headers, of which it has none.
#pragma once

// An extension's source is rewritten at these words instead.
// GCC has no hook for a struct that is passed straight from memory, so every call is inlined.
#define __global__ __attribute__((flatten))
// The symbol table then tells shared variables from all others. The alignment puts room between them.
#define __shared__ thread_local __attribute__((used, aligned(1 << 16)))
#define __noinline__
#define __launch_bounds__(...)

#define NULL __null
using size_t = __SIZE_TYPE__;
using ptrdiff_t = __PTRDIFF_TYPE__;

extern "C" int printf(const char*, ...);
#define assert(condition) ((condition) ? (void)0 : opgen_host::trap())
OPGEN_INLINE void* memcpy(void* to, const void* from, size_t size) {
  return opgen_host::copy_bytes(to, from, size), to;
}
OPGEN_INLINE void* memset(void* to, int byte, size_t size) {
  return opgen_host::fill_bytes(to, byte, size), to;
}
OPGEN_INLINE void* operator new(size_t, void* place) noexcept { return place; }

namespace std {
template <class T> constexpr T&& move(T& value) { return static_cast<T&&>(value); }
template <class T, class U> constexpr T&& forward(U&& value) { return static_cast<T&&>(value); }
}  // namespace std

// As in C++, a call is in float if all its arguments are, and otherwise in double.
#define OPGEN_UNARY_AS(Result, name, single, wide)                                             \
  inline auto name##f(float x) { return Result(single); }                                      \
  inline auto name(float x) { return name##f(x); }                                             \
  inline auto name(double x) { return Result(wide); }                                          \
  template <class T, opgen_host::If<opgen_host::kIsNumber<T>> = 0> auto name(T x) { return name(double(x)); }
#define OPGEN_UNARY(name) OPGEN_UNARY_AS(, name, __builtin_##name##f(x), __builtin_##name(x))
#define OPGEN_BINARY(name)                                                                     \
  inline float name##f(float x, float y) { return __builtin_##name##f(x, y); }                 \
  inline float name(float x, float y) { return name##f(x, y); }                                \
  inline double name(double x, double y) { return __builtin_##name(x, y); }                    \
  template <class A, class B, opgen_host::If<opgen_host::kIsNumber<A> && opgen_host::kIsNumber<B>> = 0> \
  double name(A x, B y) { return __builtin_##name(x, y); }

OPGEN_UNARY(acos) OPGEN_UNARY(acosh) OPGEN_UNARY(asin) OPGEN_UNARY(asinh) OPGEN_UNARY(atan)
OPGEN_UNARY(atanh) OPGEN_UNARY(cbrt) OPGEN_UNARY(ceil) OPGEN_UNARY(cos) OPGEN_UNARY(cosh)
OPGEN_UNARY(erf) OPGEN_UNARY(erfc) OPGEN_UNARY(exp) OPGEN_UNARY(exp2) OPGEN_UNARY(expm1)
OPGEN_UNARY(fabs) OPGEN_UNARY(floor) OPGEN_UNARY(ilogb) OPGEN_UNARY(lgamma) OPGEN_UNARY(log)
OPGEN_UNARY(log10) OPGEN_UNARY(log1p) OPGEN_UNARY(log2) OPGEN_UNARY(logb) OPGEN_UNARY(nearbyint)
OPGEN_UNARY(rint) OPGEN_UNARY(round) OPGEN_UNARY(sin) OPGEN_UNARY(sinh) OPGEN_UNARY(sqrt)
OPGEN_UNARY(tan) OPGEN_UNARY(tanh) OPGEN_UNARY(tgamma) OPGEN_UNARY(trunc)
OPGEN_BINARY(atan2) OPGEN_BINARY(copysign) OPGEN_BINARY(fdim) OPGEN_BINARY(fmax) OPGEN_BINARY(fmin)
OPGEN_BINARY(fmod) OPGEN_BINARY(hypot) OPGEN_BINARY(nextafter) OPGEN_BINARY(pow)
OPGEN_BINARY(remainder)

OPGEN_UNARY_AS(long, lrint, rint(x), rint(x))
OPGEN_UNARY_AS(long, lround, round(x), round(x))
OPGEN_UNARY_AS((long long), llrint, rint(x), rint(x))
OPGEN_UNARY_AS((long long), llround, round(x), round(x))

inline float pow(float x, int y) { return powf(x, y); }
inline float fmaf(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
inline float fma(float x, float y, float z) { return fmaf(x, y, z); }
template <class A, class B, class C> double fma(A x, B y, C z) { return __builtin_fma(x, y, z); }
inline float nanf(const char*) { return __builtin_nanf(""); }
inline double nan(const char*) { return __builtin_nan(""); }

// The C library would write through a pointer unseen, so it gets one to a local.
#define OPGEN_FOR_FLOATING(T, f)                                                               \
  inline T ldexp##f(T x, int exponent) { return __builtin_ldexp(x, exponent); }                \
  inline T scalbn##f(T x, int exponent) { return __builtin_ldexp(x, exponent); }               \
  OPGEN_INLINE T modf##f(T x, T* whole) {                                                      \
    double local;                                                                              \
    x = __builtin_modf(x, &local);                                                             \
    return *whole = local, x;                                                                  \
  }                                                                                            \
  OPGEN_INLINE T frexp##f(T x, int* exponent) {                                                \
    int local;                                                                                 \
    x = __builtin_frexp(x, &local);                                                            \
    return *exponent = local, x;                                                               \
  }
OPGEN_FOR_FLOATING(float, f)
OPGEN_FOR_FLOATING(float, )
OPGEN_FOR_FLOATING(double, )

OPGEN_INLINE void sincosf(float x, float* sine, float* cosine) { *sine = sin(x), *cosine = cos(x); }

inline bool isnan(double x) { return __builtin_isnan(x); }
inline bool isinf(double x) { return __builtin_isinf(x); }
inline bool isfinite(double x) { return __builtin_isfinite(x); }
inline bool signbit(double x) { return __builtin_signbit(x); }

inline float abs(float x) { return fabs(x); }
inline double abs(double x) { return fabs(x); }
template <class T, opgen_host::If<opgen_host::kIsNumber<T>> = 0> auto abs(T x) { return x < 0 ? -x : +x; }
inline long labs(long x) { return abs(x); }
inline long long llabs(long long x) { return abs(x); }
