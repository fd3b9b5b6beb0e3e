// Stands in for CuPy's header of this name. Unlike `__half`, its arithmetic gives a float.
#pragma once

struct float16 {
  unsigned short bits;

  float16() = default;
  template <class T, opgen_host::If<opgen_host::kIsNumber<T>> = 0>
  float16(T value) : bits(opgen_host::half_bits(value)) {}
  operator float() const { return opgen_host::half_value(bits); }
  template <class T> float16& operator+=(T other) { return *this = *this + other; }
  template <class T> float16& operator-=(T other) { return *this = *this - other; }
  template <class T> float16& operator*=(T other) { return *this = *this * other; }
  template <class T> float16& operator/=(T other) { return *this = *this / other; }
};
