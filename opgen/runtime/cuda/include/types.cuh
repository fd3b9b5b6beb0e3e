// The types that tensors are stored in. The device and the host compile the same text.
#ifdef OPGEN_COMPLEX
#include <cupy/complex.cuh>
#endif

namespace opgen {

// The narrow floats are only stored, and arithmetic on them is done in float. They are written out
// here so that a kernel needs none of CUDA's headers, and rounds as its NumPy reference does.
struct Half {
  unsigned short bits;
  Half() = default;
#ifdef OPGEN_HOST
  Half(float value) : bits(opgen_host::half_bits(value)) {}
  operator float() const { return opgen_host::half_value(bits); }
#else
  __device__ Half(float value) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value)); }
  __device__ operator float() const {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
  }
#endif
};

// `word` without its low `count` bits, rounded to the nearest and on a tie to even.
__device__ inline unsigned round_off(unsigned word, int count) {
  return (word + (1u << (count - 1)) - 1 + (word >> count & 1)) >> count;
}

struct BFloat16 {
  unsigned short bits;
  BFloat16() = default;
  __device__ BFloat16(float value)
      : bits(value != value ? 0x7fc0 : round_off(__float_as_uint(value), 16)) {}
  __device__ operator float() const { return __uint_as_float((unsigned)bits << 16); }
};

// Largest is the last finite code. Only e5m2 has an infinity, and a `fnuz` type has its NaN where
// -0 would be. As in ml_dtypes, a value that is too large becomes infinity, or else NaN.
template <int Fraction, int Bias, unsigned Largest, bool Fnuz> struct Float8 {
  unsigned char bits;
  Float8() = default;

  __device__ Float8(float value) {
    const unsigned word = __float_as_uint(value), sign = word >> 24 & 0x80;
    const unsigned size = word & 0x7fffffff, smallest_normal = (128 - Bias) << 23;
    const unsigned code = size < smallest_normal
        ? (unsigned)rintf(fabsf(value) * (1 << (Bias - 1 + Fraction)))
        : round_off(size - ((127 - Bias) << 23), 23 - Fraction);
    if (Fnuz) bits = code > Largest ? 0x80 : code ? sign | code : 0;
    else bits = sign | (value != value ? 0x7f : code > Largest ? Largest + 1 : code);
  }

  __device__ operator float() const {
    const unsigned code = bits & 0x7f;
    if (Fnuz && bits == 0x80) return __uint_as_float(0x7fc00000);
    const float size =
        code > Largest ? __uint_as_float(code == 0x7c ? 0x7f800000 : 0x7fc00000)
        : code >> Fraction ? __uint_as_float((code << (23 - Fraction)) + ((127 - Bias) << 23))
        : (float)code / (1 << (Bias - 1 + Fraction));
    return bits >> 7 ? -size : size;
  }
};
using Float8E4M3FN = Float8<3, 7, 0x7e, false>;
using Float8E5M2 = Float8<2, 15, 0x7b, false>;
using Float8E4M3FNUZ = Float8<3, 8, 0x7f, true>;
using Float8E5M2FNUZ = Float8<2, 16, 0x7f, true>;

// Value is what arithmetic is done in, and Real the floating type that goes with it.
template <class Stored> struct Types { using Value = Stored; using Real = double; };
template <> struct Types<float> { using Value = float; using Real = float; };
template <> struct Types<Half> : Types<float> {};
template <> struct Types<BFloat16> : Types<float> {};
template <int F, int B, unsigned L, bool Z> struct Types<Float8<F, B, L, Z>> : Types<float> {};
#ifdef OPGEN_COMPLEX
template <class R> struct Types<complex<R>> { using Value = complex<R>; using Real = R; };
#endif

__device__ inline long long thread_index() {
  return (long long)blockIdx.x * blockDim.x + threadIdx.x;
}
__device__ inline long long thread_count() { return (long long)gridDim.x * blockDim.x; }

}  // namespace opgen
