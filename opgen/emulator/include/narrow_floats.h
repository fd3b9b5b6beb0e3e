// What cuda_fp16.h and cuda_bf16.h share. Arithmetic is done in float, and rounded back.
// It allows more implicit conversions than CUDA does, since NVRTC has the last word on those.
#pragma once
#include "cuda_on_host.h"

namespace opgen_host {

template <int ExponentBits> struct Raw16 { unsigned short x; };
template <int ExponentBits> struct alignas(4) RawPair16 { unsigned short x, y; };

template <int ExponentBits> struct Float16 {
  static constexpr Format format() { return {ExponentBits, 15 - ExponentBits, true}; }
  unsigned short bits;

  Float16() = default;
  constexpr Float16(Raw16<ExponentBits> raw) : bits(raw.x) {}
  template <class T, If<kIsNumber<T>> = 0> Float16(T value, Rounding mode = kNearest)
      : bits(encode(value, format(), mode, false)) {}
  template <int Other> explicit Float16(Float16<Other> value) : Float16(float(value)) {}
  operator float() const { return decode(bits, format()); }
  operator Raw16<ExponentBits>() const { return {bits}; }
  Float16 operator-() const { return Raw16<ExponentBits>{static_cast<unsigned short>(bits ^ 0x8000)}; }
};

template <int E> struct alignas(4) Pair16 {
  Float16<E> x, y;

  Pair16() = default;
  Pair16(Float16<E> x, Float16<E> y) : x(x), y(y) {}
  Pair16(RawPair16<E> raw) : x(Raw16<E>{raw.x}), y(Raw16<E>{raw.y}) {}
  operator RawPair16<E>() const { return {x.bits, y.bits}; }
  bool operator==(Pair16 other) const { return float(x) == float(other.x) && float(y) == float(other.y); }
  Pair16 operator-() const { return {-x, -y}; }
};

#define OPGEN_OPERATOR(op)                                                                          \
  template <int E> Float16<E> operator op(Float16<E> a, Float16<E> b) { return float(a) op float(b); } \
  template <int E> Pair16<E> operator op(Pair16<E> a, Pair16<E> b) { return {a.x op b.x, a.y op b.y}; } \
  template <int E, class T> Float16<E>& operator op##=(Float16<E>& a, T b) { return a = a op Float16<E>(b); } \
  template <int E> Pair16<E>& operator op##=(Pair16<E>& a, Pair16<E> b) { return a = a op b; }
OPGEN_OPERATOR(+) OPGEN_OPERATOR(-) OPGEN_OPERATOR(*) OPGEN_OPERATOR(/)
#undef OPGEN_OPERATOR

}  // namespace opgen_host

// A function of one value or of two, and its form for a pair.
#define OPGEN_16_UNARY(T, name, pair_name, formula)                         \
  inline T name(T given) { const float x = given; return formula; }         \
  inline T##2 pair_name(T##2 a) { return {name(a.x), name(a.y)}; }
#define OPGEN_16_BINARY(T, name, pair_name, formula)                        \
  inline T name(T a, T b) { const float x = a, y = b; return formula; }     \
  inline T##2 pair_name(T##2 a, T##2 b) { return {name(a.x, b.x), name(a.y, b.y)}; }
#define OPGEN_16_MATH(T, name) OPGEN_16_UNARY(T, h##name, h2##name, name(x))
#define OPGEN_16_COMPARISON(T, name, formula)                               \
  inline bool __h##name(T a, T b) { const float x = a, y = b; return formula; } \
  inline bool __hb##name##2(T##2 a, T##2 b) { return __h##name(a.x, b.x) && __h##name(a.y, b.y); } \
  inline unsigned __h##name##2_mask(T##2 a, T##2 b) {                       \
    return (__h##name(a.x, b.x) ? 0xffff : 0) | (__h##name(a.y, b.y) ? 0xffff0000 : 0); \
  }                                                                         \
  inline T##2 __h##name##2(T##2 a, T##2 b) { return {__h##name(a.x, b.x), __h##name(a.y, b.y)}; }
#define OPGEN_16_FROM(name, mode, T, From) inline T name(From x) { return {x, mode}; }
#define OPGEN_16_INTEGER(T, word, name, Integer)                            \
  OPGEN_EACH_ROUNDING(OPGEN_16_FROM, __##name##2##word, T, Integer)         \
  OPGEN_EACH_ROUNDING(OPGEN_TO_INTEGER, __##word##2##name, float, Integer)

// `word` is how CUDA spells the type in a function's name.
#define OPGEN_16_FUNCTIONS(T, word)                                                       \
  OPGEN_16_UNARY(T, __habs, __habs2, fabs(x))                                             \
  OPGEN_16_UNARY(T, __hneg, __hneg2, -x)                                                  \
  OPGEN_16_UNARY(T, hrcp, h2rcp, 1 / x)                                                   \
  OPGEN_16_BINARY(T, __hadd, __hadd2, x + y)                                              \
  OPGEN_16_BINARY(T, __hsub, __hsub2, x - y)                                              \
  OPGEN_16_BINARY(T, __hmul, __hmul2, x * y)                                              \
  OPGEN_16_BINARY(T, __hdiv, __h2div, x / y)                                              \
  OPGEN_16_BINARY(T, __hadd_rn, __hadd2_rn, x + y)                                        \
  OPGEN_16_BINARY(T, __hsub_rn, __hsub2_rn, x - y)                                        \
  OPGEN_16_BINARY(T, __hmul_rn, __hmul2_rn, x * y)                                        \
  OPGEN_16_BINARY(T, __hmax, __hmax2, fmax(x, y))                                         \
  OPGEN_16_BINARY(T, __hmin, __hmin2, fmin(x, y))                                         \
  OPGEN_16_MATH(T, ceil) OPGEN_16_MATH(T, cos) OPGEN_16_MATH(T, exp) OPGEN_16_MATH(T, exp2) \
  OPGEN_16_MATH(T, exp10) OPGEN_16_MATH(T, floor) OPGEN_16_MATH(T, log) OPGEN_16_MATH(T, log2) \
  OPGEN_16_MATH(T, log10) OPGEN_16_MATH(T, rint) OPGEN_16_MATH(T, rsqrt) OPGEN_16_MATH(T, sin) \
  OPGEN_16_MATH(T, sqrt) OPGEN_16_MATH(T, tanh) OPGEN_16_MATH(T, trunc)                   \
  OPGEN_16_BINARY(T, __hmax_nan, __hmax2_nan, x != x || x > y ? x : y)                    \
  OPGEN_16_BINARY(T, __hmin_nan, __hmin2_nan, x != x || x < y ? x : y)                    \
  OPGEN_16_BINARY(T, __hadd_sat, __hadd2_sat, __saturatef(x + y))                         \
  OPGEN_16_BINARY(T, __hsub_sat, __hsub2_sat, __saturatef(x - y))                         \
  OPGEN_16_BINARY(T, __hmul_sat, __hmul2_sat, __saturatef(x * y))                         \
  OPGEN_16_COMPARISON(T, eq, x == y) OPGEN_16_COMPARISON(T, ne, x < y || x > y)           \
  OPGEN_16_COMPARISON(T, lt, x < y) OPGEN_16_COMPARISON(T, le, x <= y)                    \
  OPGEN_16_COMPARISON(T, gt, x > y) OPGEN_16_COMPARISON(T, ge, x >= y)                    \
  OPGEN_16_COMPARISON(T, equ, !(x < y || x > y)) OPGEN_16_COMPARISON(T, neu, x != y)      \
  OPGEN_16_COMPARISON(T, ltu, !(x >= y)) OPGEN_16_COMPARISON(T, leu, !(x > y))            \
  OPGEN_16_COMPARISON(T, gtu, !(x <= y)) OPGEN_16_COMPARISON(T, geu, !(x < y))            \
  OPGEN_16_INTEGER(T, word, short, short) OPGEN_16_INTEGER(T, word, ushort, unsigned short) \
  OPGEN_16_INTEGER(T, word, int, int) OPGEN_16_INTEGER(T, word, uint, unsigned)           \
  OPGEN_16_INTEGER(T, word, ll, long long) OPGEN_16_INTEGER(T, word, ull, unsigned long long) \
  OPGEN_EACH_ROUNDING(OPGEN_16_FROM, __float2##word, T, float)                            \
  OPGEN_BITS_AS(__##word##_as_short, T, short)                                            \
  OPGEN_BITS_AS(__##word##_as_ushort, T, unsigned short)                                  \
  OPGEN_BITS_AS(__short_as_##word, short, T)                                              \
  OPGEN_BITS_AS(__ushort_as_##word, unsigned short, T)                                    \
  inline bool __hisnan(T a) { return isnan(float(a)); }                                   \
  inline int __hisinf(T a) { return isinf(float(a)) ? (float(a) < 0 ? -1 : 1) : 0; }      \
  inline T __hfma(T a, T b, T c) { return fma(double(a), double(b), double(c)); }         \
  inline T##2 __hfma2(T##2 a, T##2 b, T##2 c) { return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)}; } \
  inline T __hfma_relu(T a, T b, T c) { return __hmax_nan(__hfma(a, b, c), T(0)); }       \
  inline T##2 __hfma2_relu(T##2 a, T##2 b, T##2 c) { return __hmax2_nan(__hfma2(a, b, c), T##2(0, 0)); } \
  inline T __float2##word(float x) { return x; }                                          \
  inline T __double2##word(double x) { return x; }                                        \
  inline float __##word##2float(T x) { return x; }                                        \
  inline T##2 make_##word##2(T x, T y) { return {x, y}; }                                 \
  inline T##2 __halves2##word##2(T x, T y) { return {x, y}; }                             \
  inline T##2 __##word##2##word##2(T x) { return {x, x}; }                                \
  inline T##2 __float2##word##2_rn(float x) { return {x, x}; }                            \
  inline T##2 __floats2##word##2_rn(float x, float y) { return {x, y}; }                  \
  inline T##2 __float22##word##2_rn(float2 a) { return {a.x, a.y}; }                      \
  inline float2 __##word##22float2(T##2 a) { return {a.x, a.y}; }                         \
  inline float __low2float(T##2 a) { return a.x; }                                        \
  inline float __high2float(T##2 a) { return a.y; }                                       \
  inline T __low2##word(T##2 a) { return a.x; }                                           \
  inline T __high2##word(T##2 a) { return a.y; }                                          \
  inline T##2 __low2##word##2(T##2 a) { return {a.x, a.x}; }                              \
  inline T##2 __high2##word##2(T##2 a) { return {a.y, a.y}; }                             \
  inline T##2 __lows2##word##2(T##2 a, T##2 b) { return {a.x, b.x}; }                     \
  inline T##2 __highs2##word##2(T##2 a, T##2 b) { return {a.y, b.y}; }                    \
  inline T##2 __lowhigh2highlow(T##2 a) { return {a.y, a.x}; }
