// The maths functions that CUDA adds to those of standard C++.
#pragma once

namespace opgen_host {

constexpr double kPi = 3.141592653589793;
struct Unused {};

// Newton's method on log(erfc), which is concave, so it converges from above.
inline double inverse_erfc(double y) {
  if (y > 1) return -inverse_erfc(2 - y);
  double x = sqrt(-log(y));
  for (int step = 0; step < 12 && y > 0; ++step) x += log(erfc(x) / y) * erfc(x) * exp(x * x) * sqrt(kPi) / 2;
  return x;
}

// What `min` and `max` take. A tensor has `<` and `+` as well, and a `min` of its own.
template <class T> T& some();
template <class A, class B> using IfScalars = decltype(double(some<A>()), double(some<B>()));

}  // namespace opgen_host

// Templates, since they yield to the C library where that has the name too. The last parameter
// keeps a program's specializations of its own `rsqrt` from being taken for theirs.
#define OPGEN_DERIVED(name, formula)                                                              \
  template <class = void> double name(double x, opgen_host::Unused = {}) { return formula; }      \
  template <class = void> float name(float x, opgen_host::Unused = {}) { return name(double(x)); } \
  template <class = void> float name##f(float x) { return name(double(x)); }                      \
  template <class T, opgen_host::If<opgen_host::kIsNumber<T> && !opgen_host::kIsFloating<T>> = 0> \
  double name(T x, opgen_host::Unused = {}) { return name(double(x)); }
OPGEN_DERIVED(rsqrt, 1 / sqrt(x))
OPGEN_DERIVED(rcbrt, 1 / cbrt(x))
OPGEN_DERIVED(exp10, pow(10.0, x))
OPGEN_DERIVED(normcdf, erfc(-x / sqrt(2.0)) / 2)
OPGEN_DERIVED(normcdfinv, -sqrt(2.0) * opgen_host::inverse_erfc(2 * x))
OPGEN_DERIVED(erfcinv, opgen_host::inverse_erfc(x))
OPGEN_DERIVED(erfinv, fabs(x) < 1e-6 ? x * sqrt(opgen_host::kPi) / 2 : opgen_host::inverse_erfc(1 - x))
OPGEN_DERIVED(sinpi, sin(remainder(x, 2.0) * opgen_host::kPi))
OPGEN_DERIVED(cospi, cos(remainder(x, 2.0) * opgen_host::kPi))

template <class T, class U> OPGEN_INLINE void sincos(U x, T* sine, T* cosine) { *sine = sin(T(x)), *cosine = cos(T(x)); }
template <class T, class U> OPGEN_INLINE void sincospi(U x, T* sine, T* cosine) { *sine = sinpi(T(x)), *cosine = cospi(T(x)); }
OPGEN_INLINE void sincospif(float x, float* sine, float* cosine) { sincospi(x, sine, cosine); }
inline float fdividef(float x, float y) { return x / y; }
inline double rhypot(double x, double y) { return 1 / hypot(x, y); }
inline float rhypotf(float x, float y) { return rhypot(x, y); }
inline double norm3d(double x, double y, double z) { return hypot(hypot(x, y), z); }
inline float norm3df(float x, float y, float z) { return norm3d(x, y, z); }
inline float rnorm3df(float x, float y, float z) { return 1 / norm3d(x, y, z); }

// As on the device, a NaN loses to a number.
template <class A, class B, class = opgen_host::IfScalars<A, B>> constexpr auto min(A a, B b) -> decltype(a + b) {
  using Result = decltype(a + b);
  return Result(b) < Result(a) || a != a ? Result(b) : Result(a);
}
template <class A, class B, class = opgen_host::IfScalars<A, B>> constexpr auto max(A a, B b) -> decltype(a + b) {
  using Result = decltype(a + b);
  return Result(b) > Result(a) || a != a ? Result(b) : Result(a);
}
#define OPGEN_EXTREMES(prefix, T)                       \
  inline T prefix##min(T a, T b) { return min(a, b); }  \
  inline T prefix##max(T a, T b) { return max(a, b); }
OPGEN_EXTREMES(u, unsigned)
OPGEN_EXTREMES(ll, long long)
OPGEN_EXTREMES(ull, unsigned long long)
