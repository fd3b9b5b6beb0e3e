// Stands in for CUDA's header of this name.
#pragma once
#include "cuda_bf16.h"

using __nv_fp8_storage_t = unsigned char;
using __nv_fp8x2_storage_t = unsigned short;
using __nv_fp8x4_storage_t = unsigned;
enum __nv_saturation_t { __NV_NOSAT, __NV_SATFINITE };
enum __nv_fp8_interpretation_t { __NV_E4M3, __NV_E5M2 };

namespace opgen_host {

constexpr Format fp8_format(__nv_fp8_interpretation_t kind) {
  return kind == __NV_E4M3 ? Format{4, 3, false} : Format{5, 2, true};
}

// As in CUDA, a constructor saturates to the largest finite number.
template <__nv_fp8_interpretation_t Kind> struct Float8 {
  __nv_fp8_storage_t __x;

  Float8() = default;
  template <class T> explicit Float8(T value) : __x(encode(double(value), fp8_format(Kind), kNearest, true)) {}
  template <class T, If<kIsNumber<T>> = 0> explicit operator T() const { return T(decode(__x, fp8_format(Kind))); }
  template <int E> explicit operator Float16<E>() const { return float(*this); }
};

template <__nv_fp8_interpretation_t Kind, class Storage, class Floats> struct Packed8 {
  Storage __x;

  struct Narrow { Float8<Kind> items[sizeof(Storage)]; };
  struct Wide { float items[sizeof(Storage)]; };

  Packed8() = default;
  explicit Packed8(Floats values) {
    Narrow narrow;
    for (Size i = 0; i < sizeof __x; ++i) narrow.items[i] = Float8<Kind>(bit_cast<Wide>(values).items[i]);
    __x = bit_cast<Storage>(narrow);
  }
  template <int E> explicit Packed8(Pair16<E> pair) : Packed8(float2{pair.x, pair.y}) {}
  template <int E> Packed8(Pair16<E> low, Pair16<E> high) : Packed8(float4{low.x, low.y, high.x, high.y}) {}
  explicit operator __half2() const { return __float22half2_rn(Floats(*this)); }
  explicit operator Floats() const {
    Wide wide;
    for (Size i = 0; i < sizeof __x; ++i) wide.items[i] = float(bit_cast<Narrow>(__x).items[i]);
    return bit_cast<Floats>(wide);
  }
};

}  // namespace opgen_host

using __nv_fp8_e4m3 = opgen_host::Float8<__NV_E4M3>;
using __nv_fp8_e5m2 = opgen_host::Float8<__NV_E5M2>;
using __nv_fp8x2_e4m3 = opgen_host::Packed8<__NV_E4M3, __nv_fp8x2_storage_t, float2>;
using __nv_fp8x2_e5m2 = opgen_host::Packed8<__NV_E5M2, __nv_fp8x2_storage_t, float2>;
using __nv_fp8x4_e4m3 = opgen_host::Packed8<__NV_E4M3, __nv_fp8x4_storage_t, float4>;
using __nv_fp8x4_e5m2 = opgen_host::Packed8<__NV_E5M2, __nv_fp8x4_storage_t, float4>;

#define OPGEN_TO_FP8(name, From, value)                                                          \
  inline __nv_fp8_storage_t name(From x, __nv_saturation_t saturate, __nv_fp8_interpretation_t kind) { \
    return opgen_host::encode(value, opgen_host::fp8_format(kind), opgen_host::kNearest, saturate); \
  }
OPGEN_TO_FP8(__nv_cvt_float_to_fp8, float, x)
OPGEN_TO_FP8(__nv_cvt_double_to_fp8, double, x)
OPGEN_TO_FP8(__nv_cvt_halfraw_to_fp8, __half_raw, float(__half(x)))
OPGEN_TO_FP8(__nv_cvt_bfloat16raw_to_fp8, __nv_bfloat16_raw, float(__nv_bfloat16(x)))

inline __nv_fp8x2_storage_t __nv_cvt_float2_to_fp8x2(
    float2 a, __nv_saturation_t saturate, __nv_fp8_interpretation_t kind) {
  return __nv_cvt_float_to_fp8(a.y, saturate, kind) << 8 | __nv_cvt_float_to_fp8(a.x, saturate, kind);
}

inline __nv_fp8x2_storage_t __nv_cvt_halfraw2_to_fp8x2(
    __half2_raw a, __nv_saturation_t saturate, __nv_fp8_interpretation_t kind) {
  return __nv_cvt_float2_to_fp8x2(__half22float2(a), saturate, kind);
}

inline __nv_fp8x2_storage_t __nv_cvt_bfloat16raw2_to_fp8x2(
    __nv_bfloat162_raw a, __nv_saturation_t saturate, __nv_fp8_interpretation_t kind) {
  return __nv_cvt_float2_to_fp8x2(__bfloat1622float2(a), saturate, kind);
}

inline __half_raw __nv_cvt_fp8_to_halfraw(__nv_fp8_storage_t x, __nv_fp8_interpretation_t kind) {
  return __half(opgen_host::decode(x, opgen_host::fp8_format(kind)));
}

inline __half2_raw __nv_cvt_fp8x2_to_halfraw2(__nv_fp8x2_storage_t x, __nv_fp8_interpretation_t kind) {
  return {__nv_cvt_fp8_to_halfraw(x, kind).x, __nv_cvt_fp8_to_halfraw(x >> 8, kind).x};
}
