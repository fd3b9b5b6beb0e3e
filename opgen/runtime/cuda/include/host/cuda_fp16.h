// Stands in for CUDA's header. Arithmetic goes through float.
#pragma once

struct __half {
  unsigned short bits;
  __half() = default;
  __half(float value) : bits(opgen_host::half_bits(value)) {}
  operator float() const { return opgen_host::half_value(bits); }
  __half& operator+=(float other) { return *this = *this + other; }
  __half& operator-=(float other) { return *this = *this - other; }
  __half& operator*=(float other) { return *this = *this * other; }
  __half& operator/=(float other) { return *this = *this / other; }
};
using half = __half;

inline float __half2float(__half value) { return value; }
inline __half __float2half(float value) { return value; }
inline __half __float2half_rn(float value) { return value; }
inline __half __hadd(__half a, __half b) { return a + b; }
inline __half __hsub(__half a, __half b) { return a - b; }
inline __half __hmul(__half a, __half b) { return a * b; }
