// CUDA's maths functions, on those of the C library.
#pragma once

// As in C++, a call is in float if all its arguments are, and otherwise in double.
#define OPGEN_UNARY_AS(Result, name, single, wide)                                             \
  inline auto name##f(float x) { return Result(single); }                                      \
  inline auto name(float x) { return name##f(x); }                                             \
  inline auto name(double x) { return Result(wide); }                                          \
  template <class T, opgen_host::If<opgen_host::kIsNumber<T>> = 0> auto name(T x) { return name(double(x)); }
#define OPGEN_UNARY(name) OPGEN_UNARY_AS(, name, __builtin_##name##f(x), __builtin_##name(x))
#define OPGEN_DERIVED(name, formula) OPGEN_UNARY_AS(, name, float(formula), double(formula))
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
OPGEN_DERIVED(rsqrt, 1 / sqrt(x))
OPGEN_DERIVED(rcbrt, 1 / cbrt(x))
OPGEN_DERIVED(exp10, pow(10.0, double(x)))
OPGEN_DERIVED(normcdf, erfc(-x / sqrt(2.0)) / 2)
OPGEN_DERIVED(sinpi, sin(remainder(double(x), 2.0) * 3.141592653589793))
OPGEN_DERIVED(cospi, cos(remainder(double(x), 2.0) * 3.141592653589793))

inline float pow(float x, int y) { return powf(x, y); }
inline float fdividef(float x, float y) { return x / y; }
inline float fmaf(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
inline float fma(float x, float y, float z) { return fmaf(x, y, z); }
template <class A, class B, class C> double fma(A x, B y, C z) { return __builtin_fma(x, y, z); }
inline float nanf(const char*) { return __builtin_nanf(""); }
inline double nan(const char*) { return __builtin_nan(""); }

// The C library would write through a pointer unseen, so it gets one to a local.
#define OPGEN_FOR_FLOATING(T, f)                                                               \
  inline T ldexp##f(T x, int exponent) { return __builtin_ldexp(x, exponent); }                \
  inline T scalbn##f(T x, int exponent) { return __builtin_ldexp(x, exponent); }               \
  OPGEN_INLINE void sincos##f(T x, T* sine, T* cosine) { *sine = sin(x), *cosine = cos(x); }   \
  OPGEN_INLINE void sincospi##f(T x, T* sine, T* cosine) { *sine = sinpi(x), *cosine = cospi(x); } \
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

inline bool isnan(double x) { return __builtin_isnan(x); }
inline bool isinf(double x) { return __builtin_isinf(x); }
inline bool isfinite(double x) { return __builtin_isfinite(x); }
inline bool signbit(double x) { return __builtin_signbit(x); }

inline float abs(float x) { return fabs(x); }
inline double abs(double x) { return fabs(x); }
template <class T, opgen_host::If<opgen_host::kIsNumber<T>> = 0> auto abs(T x) { return x < 0 ? -x : +x; }
inline long labs(long x) { return abs(x); }
inline long long llabs(long long x) { return abs(x); }

// As on the device, a NaN loses to a number.
template <class A, class B> auto min(A a, B b) -> decltype(b < a, a + b) { return b < a || a != a ? b : a; }
template <class A, class B> auto max(A a, B b) -> decltype(b > a, a + b) { return b > a || a != a ? b : a; }
#define OPGEN_EXTREMES(prefix, T)                       \
  inline T prefix##min(T a, T b) { return min(a, b); }  \
  inline T prefix##max(T a, T b) { return max(a, b); }
OPGEN_EXTREMES(u, unsigned)
OPGEN_EXTREMES(ll, long long)
OPGEN_EXTREMES(ull, unsigned long long)
