// The sanitizer, which is linked with each library. A kernel is compiled with -fsanitize and linked
// without it, so the compiler's hooks at each load, store and conversion arrive here.
#include <stdexcept>
#include <string>

#include "checks.h"
#include "numbers.h"
#include "standard_library.h"

#define OPGEN_EXPORT extern "C" __attribute__((visibility("default")))

using namespace opgen_host;

alignas(1024) char opgen_shared_arena[kMaxSharedBytes + 2 * kSharedMargin];

// A CuPy kernel's shared variables are thread-local, and their places are known relative to this one.
thread_local __attribute__((used)) char opgen_anchor;
OPGEN_EXPORT void* opgen_anchor_address() { return &opgen_anchor; }
OPGEN_EXPORT const void* opgen_library_address() { return __ehdr_start; }
OPGEN_EXPORT void* opgen_dynamic_shared() { return dynamic_shared(); }

// x86.py reads it: a division by zero traps in an extension's host code, and not in a kernel.
bool opgen_is_launching;

inline void run_grid() {
  block = 0;
  if (launch->checks == kOneBlock) return blockIdx = launch->only_block, run_block();
  for (blockIdx.z = 0; blockIdx.z < gridDim.z; ++blockIdx.z)
    for (blockIdx.y = 0; blockIdx.y < gridDim.y; ++blockIdx.y)
      for (blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x, ++block) {
        begin_block_order();
        run_block();
      }
}

static Fault run_with(int garbage_byte) {
  static Fault fault;
  fault = {}, outcome = &fault, garbage = garbage_byte;
  if (idle_fibers.size() < kMaxThreads) reset_fibers();
  begin_order();
  begin_shadows();
  if (!_setjmp(on_fault)) run_grid();
  return root_cause(fault);
}

// Whether the outcome is the same whatever unwritten shared memory holds. Threads past the end of a
// tile often compute with it, and store nothing.
static bool drops_garbage() {
  undo_log.undo();
  if (run_with(0).kind) return false;
  const UndoLog::Changes with_zeros = undo_log.take_changes();
  for (int byte : {0xff, 0x7b, 0xfb})  // As floats: NaN, and huge numbers of both signs.
    if (run_with(byte).kind || undo_log.take_changes() != with_zeros) return false;
  return !run_with(0).kind;
}

OPGEN_EXPORT void opgen_launch(Launch* given, Fault* fault) {
  launch = given, gridDim = given->grid, blockDim = given->block, opgen_is_launching = true;
  thread_count = blockDim.x * blockDim.y * blockDim.z;
  given->touch_count = given->shared_bytes_used = 0;
  *fault = run_with(-1);
  if (fault->kind == kUninitialized && drops_garbage()) *fault = {};
  for (const Shadow& shadow : shadows) {
    const Region& region = *shadow.region;
    if (region.is_shared && region.was_used && region.start != uintptr_t(dynamic_shared()))
      given->shared_bytes_used += region.size;
  }
  shadows.clear();
  launch = nullptr, running_stack = 0, opgen_is_launching = false;
}

// Puts back what the last launch wrote.
OPGEN_EXPORT void opgen_undo() { undo_log.undo(); }

namespace opgen_host {

void copy_argument(int position, void* to, Size size) { memcpy(to, launch->arguments[position], size); }

void copy_bytes(void* to, const void* from, Size size) {
  on_read(uintptr_t(from), size, CALLER);
  on_write(uintptr_t(to), size, CALLER);
  memmove(to, from, size);
}

void fill_bytes(void* to, int byte, Size size) {
  on_write(uintptr_t(to), size, CALLER);
  memset(to, byte, size);
}

void begin_atomic(const void* at, Size size, void* old, bool uses_old) {
  before_atomic(uintptr_t(at), size, CALLER, uses_old);
  memcpy(old, at, size);
}

void end_atomic(void* at, Size size, const void* value) {
  after_atomic(static_cast<const char*>(at), size, static_cast<const char*>(value));
  memcpy(at, value, size);
}

void fence(bool device_wide) { order_fence(device_wide); }

Votes sync_block(bool vote) {
  threads[rank].site = CALLER, threads[rank].offered = vote;
  wait(kAtBlockBarrier);
  return votes;
}

unsigned sync_warp(unsigned mask, Word offered) {
  if (!(mask >> own_lane() & 1)) stop({kLaneNotInMask, 0, mask, event_here(kSyncsWarp, CALLER)});
  Thread& thread = threads[rank];
  thread.site = CALLER, thread.mask = mask, thread.offered = offered;
  wait(kAtWarpBarrier);
  return thread.mask;
}

unsigned active_lanes() {
  threads[rank].site = CALLER;
  wait(kAsksActiveLanes);
  return threads[rank].mask;
}

Word offered_by(unsigned lane) { return threads[rank - own_lane() + lane].delivered; }
unsigned own_lane() { return rank % kWarpSize; }
void trap() { stop({kTrap, 0, 0, event_here(kOther, CALLER)}); }
bool in_kernel() { return is_on_fiber(); }

void not_covered(const char* construct) {
  if (!is_on_fiber()) throw std::runtime_error(std::string("the emulated device does not cover ") + construct);
  stop({kNotCovered, uintptr_t(construct), 0, event_here(kOther, CALLER)});
}

}  // namespace opgen_host

#define HOOK(name, check, size, is_volatile) \
  void __tsan_##name(uintptr_t at) { check(at, size, CALLER, is_volatile); }
#define HOOKS(size)                                            \
  HOOK(read##size, on_read, size, false)                       \
  HOOK(write##size, on_write, size, false)                     \
  HOOK(unaligned_read##size, on_read, size, false)             \
  HOOK(unaligned_write##size, on_write, size, false)           \
  HOOK(volatile_read##size, on_read, size, true)               \
  HOOK(volatile_write##size, on_write, size, true)             \
  HOOK(unaligned_volatile_read##size, on_read, size, true)     \
  HOOK(unaligned_volatile_write##size, on_write, size, true)

// The records that the compiler passes to the hooks of -fsanitize=undefined.
struct SourcePlace { const char* file; unsigned line, column; };
struct Type {
  unsigned short kind, info;
  int integer_bits() const { return 1 << (info >> 1); }
  bool is_signed() const { return info & 1; }
};
struct AlignmentCheck { SourcePlace place; const Type* type; unsigned char log2, use; };
struct BinaryCheck { SourcePlace place; const Type *first, *second; };

extern "C" {

HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)
void __tsan_read_range(uintptr_t at, Size size) { on_read(at, size, CALLER); }
void __tsan_write_range(uintptr_t at, Size size) { on_write(at, size, CALLER); }
void __tsan_vptr_read(uintptr_t at) { on_read(at, sizeof at, CALLER); }
void __tsan_vptr_update(uintptr_t at, void*) { on_write(at, sizeof at, CALLER); }
void __tsan_init() {}

void* __tsan_memcpy(void* to, const void* from, Size size) {
  on_read(uintptr_t(from), size, CALLER);
  on_write(uintptr_t(to), size, CALLER);
  return memmove(to, from, size);
}
void* __tsan_memmove(void*, const void*, Size) __attribute__((alias("__tsan_memcpy")));
void* __tsan_memset(void* to, int byte, Size size) {
  on_write(uintptr_t(to), size, CALLER);
  return memset(to, byte, size);
}

// A thread's own variables are left out: a device keeps them in registers, or aligns them.
void __ubsan_handle_type_mismatch_v1(const AlignmentCheck* check, uintptr_t at) {
  const Size needed = Size(1) << std::min<unsigned>(check->log2, kWidestShift);
  if (is_on_fiber() && at % needed && shadow_of(at))
    stop({kMisaligned, at, needed, event_here(kOther, CALLER)});
}

void __ubsan_handle_shift_out_of_bounds(const BinaryCheck*, uintptr_t, uintptr_t count) {
  if (is_on_fiber()) stop({kWideShift, 0, count, event_here(kOther, CALLER)});
}

// What the next conversion will give on x86, and what it should. x86.py makes it use these.
Word opgen_cast_gives, opgen_cast_should_give;

void __ubsan_handle_float_cast_overflow(const BinaryCheck* check, uintptr_t bits) {
  if (!is_on_fiber()) return;
  const bool from_double = check->first->info == 64, is_signed = check->second->is_signed();
  float single;
  double value;
  memcpy(&single, &bits, sizeof single), memcpy(&value, &bits, sizeof value);
  if (!from_double) value = single;
  // A device converts to a narrow type by way of 32 bits.
  const int width = check->second->integer_bits();
  opgen_cast_should_give = saturated(value, std::max(width, 32), is_signed, from_double);
  // x86 converts to a signed 32 or 64 bits, and gives the least such number if that overflows.
  const double limit = width == 64 || (width == 32 && !is_signed) ? 0x1p63 : 0x1p31;
  opgen_cast_gives = (long long)(fabs(value) < limit ? value : -limit);
#ifndef __clang__
  // GCC converts a large unsigned 64-bit number less 2^63, and then flips the top bit.
  if (width == 64 && !is_signed && value > 0) opgen_cast_should_give >>= 1;
#endif
}

}  // extern "C"
