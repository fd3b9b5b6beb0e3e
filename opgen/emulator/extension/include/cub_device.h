// Stands in for all of CUB: the classes for a warp and a block, and those for a whole device.
#pragma once
#include "cuda_runtime.h"

#include <cub/exchange.h>
#include <cub/reduce.h>
#include <cub/scan.h>
#include <cub/sort.h>

#include "cuda_std.h"
#include "opgen_algorithms.h"

#define CUB_NS_QUALIFIER ::cub
#define CUB_WARP_THREADS(arch) 32
#define CubDebug(error) (error)
#define CubDebugExit(error) void(error)

// As in CUB, a call with no storage only asks how much it needs.
#define OPGEN_CUB(name, parameters, ...)                                                       \
  static cudaError_t name(void* storage, size_t& bytes, OPGEN_UNWRAP parameters, cudaStream_t stream = nullptr, bool = false) { \
    if (!storage) return bytes = 1, cudaSuccess;                                               \
    using namespace opgen_host;                                                                \
    const ArrayCall call{"CUB's " #name, stream};                                              \
    __VA_ARGS__;                                                                               \
    return cudaSuccess;                                                                        \
  }
#define OPGEN_UNWRAP(...) __VA_ARGS__

namespace cub {

template <class T> struct Uninitialized : opgen_host::Slots<T, 1> {
  OPGEN_INLINE T& Alias() { return (*this)[0]; }
};

template <int Width = 32> unsigned WarpMask(unsigned warp) { return ~0u >> (32 - Width) << (Width & (Width - 1) ? 0 : warp * Width % 32); }
inline int RowMajorTid(int, int, int) { return cooperative_groups::thread_block::thread_rank(); }

// A lane whose source lies beyond `limit` keeps its own value.
#define OPGEN_CUB_SHUFFLE(name, shuffle, is_inside)                                            \
  template <int Width, class T> OPGEN_INLINE T name(T value, int by, int limit, unsigned) {    \
    using Tile = typename opgen_host::PartOfWarp<Width>::Tile;                                 \
    const T other = Tile::shuffle(value, by);                                                  \
    const int lane = Tile::thread_rank();                                                      \
    return is_inside ? other : value;                                                          \
  }
OPGEN_CUB_SHUFFLE(ShuffleDown, shfl_down, lane + by <= limit)
OPGEN_CUB_SHUFFLE(ShuffleUp, shfl_up, lane - by >= limit)

// One value for each thread, in segments that the lanes of one warp go through.
template <class T, int Threads> struct BlockRakingLayout {
  static constexpr int SHARED_ELEMENTS = Threads, SEGMENT_LENGTH = (Threads + 31) / 32;
  static constexpr int RAKING_THREADS = (Threads + SEGMENT_LENGTH - 1) / SEGMENT_LENGTH;
  static constexpr bool UNGUARDED = Threads % RAKING_THREADS == 0;
  using TempStorage = opgen_host::Slots<T, RAKING_THREADS * SEGMENT_LENGTH>;

  static OPGEN_INLINE T* PlacementPtr(TempStorage& storage, unsigned thread) { return &storage[thread]; }
  static OPGEN_INLINE T* RakingPtr(TempStorage& storage, unsigned lane) { return &storage[lane * SEGMENT_LENGTH]; }
};

struct DeviceScan {
  template <class I, class O> OPGEN_CUB(InclusiveSum, (I from, O to, size_t count), call.write(to, inclusive(call.read(from, count), Sum())))
  template <class I, class O> OPGEN_CUB(ExclusiveSum, (I from, O to, size_t count),
    call.write(to, exclusive(call.read(from, count), decltype(*from + *from)(), Sum())))
  template <class I, class O, class F> OPGEN_CUB(InclusiveScan, (I from, O to, F step, size_t count), call.write(to, inclusive(call.read(from, count), step)))
  template <class I, class O, class F, class T> OPGEN_CUB(ExclusiveScan, (I from, O to, F step, T first, size_t count),
    call.write(to, exclusive(call.read(from, count), first, step)))
};

struct DeviceReduce {
  template <class I, class O, class F, class T> OPGEN_CUB(Reduce, (I from, O to, size_t count, F step, T sum),
    for (auto item : call.read(from, count)) sum = step(sum, item);
    call.write(to, std::vector{sum}))
#define OPGEN_CUB_REDUCTION(name, first)                                                       \
  template <class I, class O, class T = std::decay_t<decltype(*std::declval<O>())>>            \
  OPGEN_CUB(name, (I from, O to, size_t count), Reduce(storage, bytes, from, to, count, cub::name(), first, stream))
  OPGEN_CUB_REDUCTION(Sum, T(0))
  OPGEN_CUB_REDUCTION(Max, std::numeric_limits<T>::lowest())
  OPGEN_CUB_REDUCTION(Min, std::numeric_limits<T>::max())
};

struct DeviceSelect {
  template <class I, class F, class O, class N> OPGEN_CUB(Flagged, (I from, F flags, O to, N kept, size_t count),
    auto items = call.read(from, count), chosen = decltype(items)();
    const auto wanted = call.read(flags, count);
    for (size_t at = 0; at < count; ++at) if (wanted[at]) chosen.push_back(items[at]);
    call.write(to, chosen), call.write(kept, std::vector{chosen.size()}))
  template <class I, class O, class N, class F> OPGEN_CUB(If, (I from, O to, N kept, size_t count, F test),
    auto items = call.read(from, count);
    items.erase(std::remove_if(items.begin(), items.end(), std::not_fn(test)), items.end());
    call.write(to, items), call.write(kept, std::vector{items.size()}))
  template <class I, class O, class N> OPGEN_CUB(Unique, (I from, O to, N kept, size_t count),
    auto items = call.read(from, count);
    items.erase(std::unique(items.begin(), items.end()), items.end());
    call.write(to, items), call.write(kept, std::vector{items.size()}))
};

struct DeviceRunLengthEncode {
  template <class I, class O, class L, class N> OPGEN_CUB(Encode, (I from, O to, L lengths, N runs, size_t count),
    auto items = call.read(from, count), firsts = decltype(items)();
    std::vector<size_t> sizes;
    for (auto item : items) {
      if (firsts.empty() || !(firsts.back() == item)) firsts.push_back(item), sizes.push_back(0);
      ++sizes.back();
    }
    call.write(to, firsts), call.write(lengths, sizes), call.write(runs, std::vector{sizes.size()}))
};

template <class T> struct DoubleBuffer {
  T* d_buffers[2] = {};
  int selector = 0;

  DoubleBuffer() = default;
  DoubleBuffer(T* current, T* alternate) : d_buffers{current, alternate} {}
  T* Current() { return d_buffers[selector]; }
  T* Alternate() { return d_buffers[!selector]; }
};

#define OPGEN_BITS int begin_bit = 0, int end_bit = 8 * sizeof(K)
#define OPGEN_DEVICE_SORTS(Keys, Pairs, descends)                                                         \
  template <class K> OPGEN_CUB(Keys, (const K* from, K* to, size_t count, OPGEN_BITS),                    \
    const auto keys = call.read(from, count);                                                             \
    call.write(to, in_order(keys, stable_order(keys, ByDigits<K>{begin_bit, end_bit, descends}))))        \
  template <class K, class V> OPGEN_CUB(Pairs, (const K* from, K* to, const V* values, V* moved, size_t count, OPGEN_BITS), \
    const auto keys = call.read(from, count);                                                             \
    const auto order = stable_order(keys, ByDigits<K>{begin_bit, end_bit, descends});                     \
    call.write(to, in_order(keys, order)), call.write(moved, in_order(call.read(values, count), order)))  \
  template <class K> OPGEN_CUB(Keys, (DoubleBuffer<K>& keys, size_t count, OPGEN_BITS),                   \
    Keys(storage, bytes, keys.Current(), keys.Alternate(), count, begin_bit, end_bit, stream);            \
    keys.selector ^= 1)                                                                                   \
  template <class K, class V> OPGEN_CUB(Pairs, (DoubleBuffer<K>& keys, DoubleBuffer<V>& values, size_t count, OPGEN_BITS), \
    Pairs(storage, bytes, keys.Current(), keys.Alternate(), values.Current(), values.Alternate(), count, begin_bit, end_bit, stream); \
    keys.selector ^= 1, values.selector ^= 1)

struct DeviceRadixSort {
  OPGEN_DEVICE_SORTS(SortKeys, SortPairs, false)
  OPGEN_DEVICE_SORTS(SortKeysDescending, SortPairsDescending, true)
};

}  // namespace cub
