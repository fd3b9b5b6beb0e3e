// CUDA's intrinsics: fast maths, arithmetic and conversions with a rounding mode, and bit twiddling.
#pragma once

namespace opgen_host {

// The volatile copies keep the compiler from moving the arithmetic out from under the mode.
template <class Result, class Formula, class... T> Result rounded(Rounding mode, Formula formula, T... x) {
  if (mode == kNearest) return formula(x...);
  set_rounding(mode);
  const auto now = [](auto value) { volatile auto copy = value; return copy; };
  const volatile Result result = formula(now(x)...);
  set_rounding(kNearest);
  return result;
}

template <class To, class From> To to_integer(From x, Rounding mode) {
  const double whole = mode == kNearest ? rint(x) : mode == kUp ? ceil(x) : mode == kDown ? floor(x) : x;
  return saturated(whole, 8 * sizeof(To), To(-1) < 0, sizeof(From) == 8);
}

}  // namespace opgen_host

#define OPGEN_EACH_ROUNDING(define, name, ...)             \
  define(name##_rn, opgen_host::kNearest, __VA_ARGS__)     \
  define(name##_rz, opgen_host::kTowardZero, __VA_ARGS__)  \
  define(name##_ru, opgen_host::kUp, __VA_ARGS__)          \
  define(name##_rd, opgen_host::kDown, __VA_ARGS__)

#define OPGEN_OPERATIONS(prefix, T)                                  \
  OPGEN_EACH_ROUNDING(OPGEN_ARITHMETIC, prefix##add, T, x + y)       \
  OPGEN_EACH_ROUNDING(OPGEN_ARITHMETIC, prefix##sub, T, x - y)       \
  OPGEN_EACH_ROUNDING(OPGEN_ARITHMETIC, prefix##mul, T, x * y)       \
  OPGEN_EACH_ROUNDING(OPGEN_ARITHMETIC, prefix##div, T, x / y)       \
  OPGEN_EACH_ROUNDING(OPGEN_ARITHMETIC, prefix##rcp, T, 1 / x)       \
  OPGEN_EACH_ROUNDING(OPGEN_ARITHMETIC, prefix##sqrt, T, sqrt(x))
// Templates, since the compiler skips the body of one that no kernel calls.
#define OPGEN_ARITHMETIC(name, mode, Type, formula)                                      \
  template <class T = Type> T name(Type a, Type b = 0, Type c = 0) {                     \
    return opgen_host::rounded<T>(mode, [](T x, T y, T z) { return formula; }, a, b, c); \
  }
OPGEN_OPERATIONS(__f, float)
OPGEN_OPERATIONS(__d, double)
OPGEN_EACH_ROUNDING(OPGEN_ARITHMETIC, __fmaf, float, fma(x, y, z))
OPGEN_EACH_ROUNDING(OPGEN_ARITHMETIC, __fma, double, fma(x, y, z))

#define OPGEN_TO_INTEGER(name, mode, From, To) \
  template <class T = To> T name(From x) { return opgen_host::to_integer<T>(+x, mode); }
#define OPGEN_TO_FLOATING(name, mode, From, To) \
  template <class T = To> T name(From x) { return opgen_host::rounded<T>(mode, [](From y) { return T(y); }, x); }
#define OPGEN_CONVERSIONS(name, Integer)                                    \
  OPGEN_EACH_ROUNDING(OPGEN_TO_INTEGER, __float2##name, float, Integer)     \
  OPGEN_EACH_ROUNDING(OPGEN_TO_INTEGER, __double2##name, double, Integer)   \
  OPGEN_EACH_ROUNDING(OPGEN_TO_FLOATING, __##name##2float, Integer, float)  \
  OPGEN_EACH_ROUNDING(OPGEN_TO_FLOATING, __##name##2double, Integer, double)
OPGEN_CONVERSIONS(int, int)
OPGEN_CONVERSIONS(uint, unsigned)
OPGEN_CONVERSIONS(ll, long long)
OPGEN_CONVERSIONS(ull, unsigned long long)
OPGEN_EACH_ROUNDING(OPGEN_TO_FLOATING, __double2float, double, float)

#define OPGEN_BITS_AS(name, From, To) inline To name(From x) { return opgen_host::bit_cast<To>(x); }
OPGEN_BITS_AS(__float_as_int, float, int)
OPGEN_BITS_AS(__float_as_uint, float, unsigned)
OPGEN_BITS_AS(__int_as_float, int, float)
OPGEN_BITS_AS(__uint_as_float, unsigned, float)
OPGEN_BITS_AS(__double_as_longlong, double, long long)
OPGEN_BITS_AS(__longlong_as_double, long long, double)
inline int __double2hiint(double x) { return __double_as_longlong(x) >> 32; }
inline int __double2loint(double x) { return __double_as_longlong(x); }
inline double __hiloint2double(int high, int low) {
  return __longlong_as_double(opgen_host::Word(high) << 32 | unsigned(low));
}

// glibc declares these names too, as `noexcept`, and defines none of them.
#define OPGEN_FAST(name) inline float __##name(float x) noexcept { return name(x); }
OPGEN_FAST(expf) OPGEN_FAST(exp10f) OPGEN_FAST(logf) OPGEN_FAST(log2f) OPGEN_FAST(log10f)
OPGEN_FAST(sinf) OPGEN_FAST(cosf) OPGEN_FAST(tanf) OPGEN_FAST(tanhf)
inline float __powf(float x, float y) noexcept { return powf(x, y); }
inline float __fdividef(float x, float y) { return x / y; }
inline float __frsqrt_rn(float x) { return rsqrt(double(x)); }
inline float __saturatef(float x) { return min(max(x, 0.0f), 1.0f); }
OPGEN_INLINE void __sincosf(float x, float* sine, float* cosine) noexcept { *sine = sinf(x), *cosine = cosf(x); }

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline unsigned long long __brevll(unsigned long long x) {
  unsigned long long reversed = 0;
  for (int bit = 0; bit < 64; ++bit) reversed = reversed << 1 | (x >> bit & 1);
  return reversed;
}
inline unsigned __brev(unsigned x) { return __brevll(x) >> 32; }
inline int __mulhi(int x, int y) { return (long long)x * y >> 32; }
inline unsigned __umulhi(unsigned x, unsigned y) { return opgen_host::Word(x) * y >> 32; }
inline long long __mul64hi(long long x, long long y) { return __int128(x) * y >> 64; }
inline unsigned long long __umul64hi(unsigned long long x, unsigned long long y) {
  return (unsigned __int128)x * y >> 64;
}
inline int __mul24(int x, int y) { return (x << 8 >> 8) * (y << 8 >> 8); }
inline unsigned __umul24(unsigned x, unsigned y) { return (x & 0xffffff) * (y & 0xffffff); }
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned by) {
  return (opgen_host::Word(high) << 32 | low) << by % 32 >> 32;
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) {
  return (opgen_host::Word(high) << 32 | low) >> by % 32;
}
inline unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned by) {
  return by < 32 ? __funnelshift_l(low, high, by) : low;
}
inline unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned by) {
  return by < 32 ? __funnelshift_r(low, high, by) : high;
}
inline unsigned __sad(int x, int y, unsigned sum) { return sum + max(x, y) - min(x, y); }
inline unsigned __usad(unsigned x, unsigned y, unsigned sum) { return sum + max(x, y) - min(x, y); }
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  const opgen_host::Word bytes = opgen_host::Word(high) << 32 | low;
  unsigned picked = 0;
  for (int byte = 0; byte < 4; ++byte)
    picked |= (bytes >> 8 * (selector >> 4 * byte & 7) & 255) << 8 * byte;
  return picked;
}

// An address in shared memory's own space is of use only to inline PTX.
OPGEN_INLINE size_t __cvta_generic_to_shared(const void*) { opgen_host::not_covered("inline PTX"); }
OPGEN_INLINE long long clock64() { opgen_host::not_covered("the device's clock"); }

namespace opgen_host {
inline unsigned short half_bits(float value) { return encode(value, {5, 10, true}, kNearest, false); }
inline float half_value(unsigned short bits) { return decode(bits, {5, 10, true}); }
}  // namespace opgen_host
