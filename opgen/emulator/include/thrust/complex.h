// Stands in for Thrust's header of this name, on the complex functions of the C library.
#pragma once
#include "../cuda_on_host.h"

namespace thrust {

template <class T> struct alignas(2 * sizeof(T)) complex {
  using value_type = T;

  complex() = default;
  complex(T real, T imag = T()) : re(real), im(imag) {}
  template <class U> complex(complex<U> z) : re(z.real()), im(z.imag()) {}
  T real() const { return re; }
  T imag() const { return im; }
  void real(T value) { re = value; }
  void imag(T value) { im = value; }

  static complex from_c(__complex__ double z) { return {T(__real__ z), T(__imag__ z)}; }
  __complex__ double to_c() const { return {double(re), double(im)}; }

  // Friends, so that a real operand converts.
  friend complex operator+(complex a) { return a; }
  friend complex operator-(complex a) { return {-a.re, -a.im}; }
  friend complex operator+(complex a, complex b) { return {a.re + b.re, a.im + b.im}; }
  friend complex operator-(complex a, complex b) { return {a.re - b.re, a.im - b.im}; }
  friend complex operator*(complex a, complex b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
  }
  friend complex operator*(complex a, T b) { return {a.re * b, a.im * b}; }
  friend complex operator*(T a, complex b) { return b * a; }
  friend complex operator/(complex a, complex b) { return from_c(a.to_c() / b.to_c()); }
  friend complex operator/(complex a, T b) { return {a.re / b, a.im / b}; }
  friend bool operator==(complex a, complex b) { return a.re == b.re && a.im == b.im; }
  friend bool operator!=(complex a, complex b) { return !(a == b); }
  template <class U> complex& operator+=(U other) { return *this = *this + other; }
  template <class U> complex& operator-=(U other) { return *this = *this - other; }
  template <class U> complex& operator*=(U other) { return *this = *this * other; }
  template <class U> complex& operator/=(U other) { return *this = *this / other; }

 private:
  T re, im;
};

template <class T> T real(complex<T> z) { return z.real(); }
template <class T> T imag(complex<T> z) { return z.imag(); }
template <class T> T abs(complex<T> z) { return ::hypot(z.real(), z.imag()); }
template <class T> T arg(complex<T> z) { return ::atan2(z.imag(), z.real()); }
template <class T> T norm(complex<T> z) { return z.real() * z.real() + z.imag() * z.imag(); }
template <class T> complex<T> conj(complex<T> z) { return {z.real(), -z.imag()}; }
template <class T> complex<T> proj(complex<T> z) { return z.from_c(__builtin_cproj(z.to_c())); }
template <class T> complex<T> polar(T size, T angle = 0) { return {size * ::cos(angle), size * ::sin(angle)}; }

#define OPGEN_COMPLEX(name) \
  template <class T> complex<T> name(complex<T> z) { return z.from_c(__builtin_c##name(z.to_c())); }
OPGEN_COMPLEX(exp) OPGEN_COMPLEX(log) OPGEN_COMPLEX(sqrt) OPGEN_COMPLEX(sin) OPGEN_COMPLEX(cos)
OPGEN_COMPLEX(tan) OPGEN_COMPLEX(sinh) OPGEN_COMPLEX(cosh) OPGEN_COMPLEX(tanh) OPGEN_COMPLEX(asin)
OPGEN_COMPLEX(acos) OPGEN_COMPLEX(atan) OPGEN_COMPLEX(asinh) OPGEN_COMPLEX(acosh) OPGEN_COMPLEX(atanh)

template <class T, class U> complex<T> pow(complex<T> z, U power) {
  return z.from_c(__builtin_cpow(z.to_c(), complex<T>(power).to_c()));
}
template <class T> complex<T> pow(T base, complex<T> power) { return pow(complex<T>(base), power); }
template <class T> complex<T> log2(complex<T> z) { return log(z) / ::log(T(2)); }
template <class T> complex<T> log10(complex<T> z) { return log(z) / ::log(T(10)); }
template <class T> complex<T> log1p(complex<T> z) { return log(z + T(1)); }
template <class T> complex<T> expm1(complex<T> z) { return exp(z) - T(1); }
template <class T> complex<T> rint(complex<T> z) { return {::rint(z.real()), ::rint(z.imag())}; }
template <class T> bool isnan(complex<T> z) { return ::isnan(z.real()) || ::isnan(z.imag()); }
template <class T> bool isinf(complex<T> z) { return ::isinf(z.real()) || ::isinf(z.imag()); }
template <class T> bool isfinite(complex<T> z) { return ::isfinite(z.real()) && ::isfinite(z.imag()); }

}  // namespace thrust
