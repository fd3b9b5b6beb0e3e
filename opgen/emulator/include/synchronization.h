// Barriers, warp-wide calls, atomics and fences, which the sanitizer schedules and orders.
#pragma once

OPGEN_INLINE void __syncthreads() { opgen_host::sync_block(false); }
OPGEN_INLINE int __syncthreads_count(int vote) { return opgen_host::sync_block(vote).yes; }
OPGEN_INLINE int __syncthreads_or(int vote) { return __syncthreads_count(vote) > 0; }
OPGEN_INLINE int __syncthreads_and(int vote) { return !__syncthreads_or(!vote); }
OPGEN_INLINE void __syncwarp(unsigned mask = ~0u) { opgen_host::sync_warp(mask, 0); }
OPGEN_INLINE unsigned __activemask() { return opgen_host::active_lanes(); }
inline void __threadfence() { opgen_host::fence(true); }
inline void __threadfence_system() { opgen_host::fence(true); }
inline void __threadfence_block() { opgen_host::fence(false); }
inline void __nanosleep(unsigned) {}

namespace opgen_host {

// CUDA leaves the value from an absent lane undefined, but even NVIDIA's samples add it to a sum.
constexpr Word kFromAbsentLane = 0;

// `lane` counts within a group of `width`. A thread that names one outside keeps its own value.
template <class T> OPGEN_INLINE T shuffle(unsigned mask, T value, long lane, int width) {
  const unsigned present = sync_warp(mask, bit_cast<Word>(value));
  const long source = own_lane() / width * width + lane;
  if (source < 0 || lane >= width) return value;
  return bit_cast<T>(present >> source & 1 ? offered_by(source) : kFromAbsentLane);
}

template <class Result, class T, class Step>
OPGEN_INLINE Result fold_lanes(unsigned mask, T value, Result result, Step step) {
  for (unsigned rest = sync_warp(mask, bit_cast<Word>(value)); rest; rest &= rest - 1)
    result = step(result, bit_cast<T>(offered_by(__builtin_ctz(rest))), __builtin_ctz(rest));
  return result;
}

template <class T, class Step> OPGEN_INLINE T atomically(T* at, bool uses_old, Step step) {
  T old;
  begin_atomic(at, sizeof(T), &old, uses_old);
  const T value = step(old);
  end_atomic(at, sizeof(T), &value);
  return old;
}

}  // namespace opgen_host

#define OPGEN_SHUFFLE(name, source)                                                      \
  template <class T> OPGEN_INLINE T name(unsigned mask, T value, int by, int width = 32) { \
    const int own = opgen_host::own_lane(), lane = own % width;                          \
    return opgen_host::shuffle(mask, value, source, width);                              \
  }
OPGEN_SHUFFLE(__shfl_sync, by & (width - 1))
OPGEN_SHUFFLE(__shfl_up_sync, lane < (by & 31) ? lane : lane - (by & 31))
OPGEN_SHUFFLE(__shfl_down_sync, lane + (by & 31))
// It may reach an earlier group, but no later one.
OPGEN_SHUFFLE(__shfl_xor_sync, (own ^ (by & 31)) - (own - lane))

// The forms of before CUDA 9, which take whichever lanes arrive together.
#define OPGEN_UNSYNCED(name) \
  template <class T> OPGEN_INLINE T name(T value, int by, int width = 32) { return name##_sync(__activemask(), value, by, width); }
OPGEN_UNSYNCED(__shfl) OPGEN_UNSYNCED(__shfl_up) OPGEN_UNSYNCED(__shfl_down) OPGEN_UNSYNCED(__shfl_xor)

#define OPGEN_FOLD(name, Result, start, next)                                                     \
  template <class T> OPGEN_INLINE Result name(unsigned mask, T own) {                             \
    return opgen_host::fold_lanes<Result>(mask, own, start, [=](Result sum, T x, int lane) { return next; }); \
  }
OPGEN_FOLD(__ballot_sync, unsigned, 0, sum | unsigned(x != 0) << lane)
OPGEN_FOLD(__any_sync, int, 0, sum || x)
OPGEN_FOLD(__all_sync, int, 1, sum && x)
OPGEN_FOLD(__match_any_sync, unsigned, 0, sum | unsigned(x == own) << lane)
OPGEN_FOLD(__reduce_add_sync, T, 0, sum + x)
OPGEN_FOLD(__reduce_min_sync, T, own, min(sum, x))
OPGEN_FOLD(__reduce_max_sync, T, own, max(sum, x))
OPGEN_FOLD(__reduce_and_sync, T, own, sum & x)
OPGEN_FOLD(__reduce_or_sync, T, own, sum | x)
OPGEN_FOLD(__reduce_xor_sync, T, 0, sum ^ x)
template <class T> OPGEN_INLINE unsigned __match_all_sync(unsigned mask, T own, int* all_match) {
  const unsigned matching = __match_any_sync(mask, own);
  *all_match = matching == __ballot_sync(mask, 1);
  return *all_match ? mask : 0;
}

#define OPGEN_SCOPED_ATOMIC(name, uses_old, value)                                       \
  template <class T, class U, class V = T> OPGEN_INLINE T name(T* at, U first, V second = V()) { \
    const T operand = first;                                                             \
    return opgen_host::atomically(at, uses_old, [=](T old) -> T { return value; });      \
  }
#define OPGEN_ATOMIC(name, uses_old, value)           \
  OPGEN_SCOPED_ATOMIC(name, uses_old, value)          \
  OPGEN_SCOPED_ATOMIC(name##_block, uses_old, value)  \
  OPGEN_SCOPED_ATOMIC(name##_system, uses_old, value)
OPGEN_ATOMIC(atomicAdd, true, old + operand)
OPGEN_ATOMIC(atomicSub, true, old - operand)
OPGEN_ATOMIC(atomicMin, true, min(old, operand))
OPGEN_ATOMIC(atomicMax, true, max(old, operand))
OPGEN_ATOMIC(atomicAnd, true, old & operand)
OPGEN_ATOMIC(atomicOr, true, old | operand)
OPGEN_ATOMIC(atomicXor, true, old ^ operand)
OPGEN_ATOMIC(atomicInc, true, old >= operand ? 0 : old + 1)
OPGEN_ATOMIC(atomicDec, true, !old || old > operand ? operand : old - 1)
OPGEN_ATOMIC(atomicCAS, true, old == operand ? T(second) : old)
OPGEN_ATOMIC(atomicExch, false, operand)
