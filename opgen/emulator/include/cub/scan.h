// CUB's scans over a warp or a block.
#pragma once
#include "basics.h"

namespace opgen_host {

// All that comes before a thread, which for the first may be nothing.
template <class T> struct Prefix {
  T value;
  bool exists;

  template <class Step> OPGEN_INLINE T then(T next, Step step) const { return exists ? T(step(value, next)) : next; }
};

}  // namespace opgen_host

namespace cub {

enum BlockScanAlgorithm { BLOCK_SCAN_RAKING, BLOCK_SCAN_RAKING_MEMOIZE, BLOCK_SCAN_WARP_SCANS };

template <class T, int Width = 32, int Arch = 0> struct WarpScan {
  struct TempStorage {};
  using Tile = typename opgen_host::PartOfWarp<Width>::Tile;

  explicit WarpScan(TempStorage&) {}
  static OPGEN_INLINE T Broadcast(T value, unsigned lane) { return Tile::shfl(value, lane); }

  template <class Step> static OPGEN_INLINE void InclusiveScan(T value, T& result, Step step) {
    for (int by = 1; by < Width; by *= 2) {
      const T earlier = Tile::shfl_up(value, by);
      if (int(Tile::thread_rank()) >= by) value = step(earlier, value);
    }
    result = value;
  }
  template <class Step> static OPGEN_INLINE void InclusiveScan(T value, T& result, Step step, T& total) {
    InclusiveScan(value, result, step);
    total = Broadcast(result, Width - 1);
  }
  template <class Step> static OPGEN_INLINE void ExclusiveScan(T value, T& result, Step step, T& total) {
    InclusiveScan(value, value, step, total);
    result = Tile::shfl_up(value, 1);
  }
  template <class Step> static OPGEN_INLINE void ExclusiveScan(T value, T& result, T first, Step step, T& total) {
    ExclusiveScan(value, value, step, total);
    result = Tile::thread_rank() ? T(step(first, value)) : first;
  }
  template <class Step> static OPGEN_INLINE void ExclusiveScan(T value, T& result, Step step) {
    ExclusiveScan(value, result, step, value);
  }
  template <class Step> static OPGEN_INLINE void ExclusiveScan(T value, T& result, T first, Step step) {
    ExclusiveScan(value, result, first, step, value);
  }
  template <class... Total> static OPGEN_INLINE void InclusiveSum(T value, T& result, Total&... total) {
    InclusiveScan(value, result, Sum(), total...);
  }
  template <class... Total> static OPGEN_INLINE void ExclusiveSum(T value, T& result, Total&... total) {
    ExclusiveScan(value, result, T(), Sum(), total...);
  }
};

// A scan's last argument, if any, takes the block's total, or is a callback that gives a prefix.
template <class T, int X, BlockScanAlgorithm Algorithm = BLOCK_SCAN_RAKING, int Y = 1, int Z = 1, int Arch = 0>
struct BlockScan {
  static constexpr int kThreads = X * Y * Z, kWarps = (kThreads + 31) / 32;
  struct TempStorage { opgen_host::Slots<T, kWarps> of_warps; opgen_host::Slots<T, 1> prefix; };
  TempStorage& storage;

  BlockScan() : storage(opgen_host::private_storage<TempStorage>()) {}
  explicit BlockScan(TempStorage& storage) : storage(storage) {}

  template <int N, class Step, class... Last>
  OPGEN_INLINE void InclusiveScan(T (&items)[N], T (&results)[N], Step step, Last&... last) {
    Prefix prefix = before(items, step, {items[0], false}, last...);
    for (int item = 0; item < N; ++item) prefix = {prefix.then(items[item], step), true}, results[item] = prefix.value;
  }
  template <int N, class Step, class... Last>
  OPGEN_INLINE void ExclusiveScan(T (&items)[N], T (&results)[N], T first, Step step, Last&... last) {
    exclusive(items, results, step, before(items, step, {first, true}, last...));
  }
  template <int N, class Step, class Callback, class = decltype(opgen_host::some<Callback>()(opgen_host::some<T>()))>
  OPGEN_INLINE void ExclusiveScan(T (&items)[N], T (&results)[N], Step step, Callback& callback) {
    exclusive(items, results, step, before(items, step, {items[0], false}, callback));
  }
  template <int N, class... Last> OPGEN_INLINE void InclusiveSum(T (&items)[N], T (&results)[N], Last&... last) {
    InclusiveScan(items, results, Sum(), last...);
  }
  template <int N, class... Last> OPGEN_INLINE void ExclusiveSum(T (&items)[N], T (&results)[N], Last&... last) {
    exclusive(items, results, Sum(), before(items, Sum(), {T(), true}, last...));
  }

#define OPGEN_SCAN_OF_ONE(name)                                                       \
  template <class... Rest> OPGEN_INLINE void name(T value, T& result, Rest&&... rest) { \
    T items[] = {value};                                                              \
    name(items, items, rest...);                                                      \
    result = items[0];                                                                \
  }
  OPGEN_SCAN_OF_ONE(InclusiveScan) OPGEN_SCAN_OF_ONE(ExclusiveScan)
  OPGEN_SCAN_OF_ONE(InclusiveSum) OPGEN_SCAN_OF_ONE(ExclusiveSum)

 private:
  using Prefix = opgen_host::Prefix<T>;
  using Warp = WarpScan<T>;
  using Block = opgen_host::WholeBlock<kThreads>;

  template <int N, class Step> static OPGEN_INLINE void exclusive(T (&items)[N], T (&results)[N], Step step, Prefix prefix) {
    for (int item = 0; item < N; ++item) {
      const T next = prefix.then(items[item], step);
      results[item] = prefix.value, prefix = {next, true};
    }
  }

  template <int N, class Step> OPGEN_INLINE Prefix before(T (&items)[N], Step step, Prefix first, T& total) {
    const int rank = Block::rank(), lane = rank % 32;
    T value = items[0];
    for (int item = 1; item < N; ++item) value = step(value, items[item]);
    Warp::InclusiveScan(value, value, step);
    const T previous = Warp::Tile::shfl_up(value, 1);
    Prefix all{value, false};
    if (kWarps == 1) {
      all.value = Warp::Broadcast(value, kThreads - 1);
    } else {
      if (lane == 31 || rank == kThreads - 1) storage.of_warps[rank / 32] = value;
      __syncthreads();
      for (int warp = 0; warp < kWarps; ++warp) {
        if (warp && warp == rank / 32) first = {first.then(all.value, step), true};
        all = {all.then(storage.of_warps[warp], step), true};
      }
      if (Algorithm != BLOCK_SCAN_WARP_SCANS) __syncthreads();  // Raking has a second barrier.
    }
    total = all.value;
    return lane ? Prefix{first.then(previous, step), true} : first;
  }

  template <int N, class Step> OPGEN_INLINE Prefix before(T (&items)[N], Step step, Prefix first) {
    T total = items[0];
    return before(items, step, first, total);
  }

  // The first warp calls back, and its first lane's answer counts.
  template <int N, class Step, class Callback>
  OPGEN_INLINE Prefix before(T (&items)[N], Step step, Prefix, Callback& callback) {
    T total = items[0];
    const Prefix own = before(items, step, {total, false}, total);
    if (Block::rank() < 32) total = callback(total);
    if (kWarps == 1) {
      total = Warp::Broadcast(total, 0);
    } else {
      if (!Block::rank()) storage.prefix[0] = total;
      __syncthreads();
      total = storage.prefix[0];
    }
    return {own.exists ? T(step(total, own.value)) : total, true};
  }
};

}  // namespace cub
