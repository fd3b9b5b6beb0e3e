// What a kernel's code calls in the sanitizer, beside the hooks that the compiler inserts.
#pragma once

struct uint3 { unsigned x, y, z; };

// Dynamic shared memory lies in this, between margins that keep an overrun from landing in an array.
extern "C" char opgen_shared_arena[];

namespace opgen_host {

using Size = __SIZE_TYPE__;
using Word = unsigned long long;

constexpr unsigned kWarpSize = 32;
constexpr Size kMaxSharedBytes = 227 << 10, kSharedMargin = 1 << 20;

void copy_argument(int position, void* to, Size size);
inline void* dynamic_shared() { return opgen_shared_arena + kSharedMargin; }

// Each of these is an access of the calling thread, which is checked.
void copy_bytes(void* to, const void* from, Size size);
void fill_bytes(void* to, int byte, Size size);
// An atomic is these two calls, between which no other thread runs.
void begin_atomic(const void* at, Size size, void* old, bool uses_old);
void end_atomic(void* at, Size size, const void* value);
void fence(bool device_wide);

struct Votes { unsigned yes, all; };
Votes sync_block(bool vote);

// What each lane gave to a warp-wide call. `present` leaves out the lanes that have exited.
unsigned sync_warp(unsigned mask, Word offered);
Word offered_by(unsigned lane);
unsigned active_lanes();
unsigned own_lane();

[[noreturn]] void trap();
// Ends the launch with no verdict. `construct` says what the kernel needed.
[[noreturn]] void not_covered(const char* construct);
bool in_kernel();

enum Rounding { kNearest, kTowardZero, kUp, kDown };
void set_rounding(Rounding rounding);

// A floating type narrower than float. One with no infinity has only one NaN for each sign.
struct Format { int exponent_bits, fraction_bits; bool has_infinity; };
unsigned encode(double value, Format format, Rounding rounding, bool saturate);
float decode(unsigned bits, Format format);

// A floating value as an integer of `bits` bits, as a device converts it: clamped to the range.
Word saturated(double value, int bits, bool is_signed, bool from_double);

}  // namespace opgen_host
