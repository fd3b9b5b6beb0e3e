// Conversions between numbers, as a device makes them.
#pragma once
#include <fenv.h>
#include <math.h>

#include "interface.h"

// For x86.py: the control word without and with the flags that flush subnormals, and a factor.
constexpr unsigned kUsualControl = 0x1f80, kFlushFlags = 0x8040;
unsigned opgen_keeping = kUsualControl, opgen_flushing = kUsualControl | kFlushFlags;
float opgen_one = 1;

namespace opgen_host {

void set_rounding(Rounding rounding) {
  constexpr int modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_UPWARD, FE_DOWNWARD};
  fesetround(modes[rounding]);
  opgen_keeping = kUsualControl | modes[rounding] << 3, opgen_flushing = opgen_keeping | kFlushFlags;
}

inline int bias(Format format) { return (1 << (format.exponent_bits - 1)) - 1; }
inline unsigned sign_bit(Format format) { return 1u << (format.exponent_bits + format.fraction_bits); }

// The first pattern, in order of size, that is not a finite number.
inline unsigned overflow_bits(Format format) {
  return sign_bit(format) - (format.has_infinity ? 1u << format.fraction_bits : 1);
}

unsigned encode(double value, Format format, Rounding rounding, bool saturate) {
  if (isnan(value)) return sign_bit(format) - 1;
  const unsigned sign = signbit(value) ? sign_bit(format) : 0, overflow = overflow_bits(format);
  if (isinf(value)) return sign | (overflow - saturate);
  const bool grows = rounding == (sign ? kDown : kUp), shrinks = rounding != kNearest && !grows;
  const int least = 1 - bias(format), exponent = value ? fmax(ilogb(value), least) : least;
  const double steps = ldexp(fabs(value), format.fraction_bits - exponent);
  // Rounding up to the next power of two carries into the exponent, as it should.
  const unsigned bits = ((exponent - least) << format.fraction_bits) +
                        unsigned(grows ? ceil(steps) : shrinks ? floor(steps) : rint(steps));
  return sign | (bits < overflow ? bits : overflow - (saturate || shrinks));
}

float decode(unsigned bits, Format format) {
  const unsigned size = bits & (sign_bit(format) - 1), one = 1u << format.fraction_bits;
  const int exponent = size >> format.fraction_bits;
  const int scale = (exponent ? exponent : 1) - bias(format) - format.fraction_bits;
  float value = ldexpf((exponent ? one : 0) + size % one, scale);
  if (size >= overflow_bits(format))
    value = format.has_infinity && size == overflow_bits(format) ? INFINITY : NAN;
  return bits & sign_bit(format) ? -value : value;
}

Word saturated(double value, int bits, bool is_signed, bool from_double) {
  const Word top = 1ull << (bits - 1);
  if (isnan(value)) return from_double || bits == 64 ? top : 0;
  if (!is_signed) return value <= 0 ? 0 : value >= 2.0 * top ? 2 * top - 1 : Word(value);
  return value <= -double(top) ? -top : value >= double(top) ? top - 1 : Word((long long)value);
}

}  // namespace opgen_host
