// Stands in for CUB's reductions and scans over a warp or a block, on numbers and small structs.
// As in CUB, a block's warps meet in `TempStorage`, so its reuse without a barrier is a race.
#pragma once
#include "../cooperative_groups.h"

namespace cub {

enum BlockReduceAlgorithm { BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY, BLOCK_REDUCE_RAKING, BLOCK_REDUCE_WARP_REDUCTIONS };
enum BlockScanAlgorithm { BLOCK_SCAN_RAKING, BLOCK_SCAN_RAKING_MEMOIZE, BLOCK_SCAN_WARP_SCANS };

struct Sum { template <class T> T operator()(T a, T b) const { return a + b; } };
struct Max { template <class T> T operator()(T a, T b) const { return b > a ? b : a; } };
struct Min { template <class T> T operator()(T a, T b) const { return b < a ? b : a; } };

// Only the first lane gets the result. Lanes from `valid` on take no part.
template <class T, int Width = 32> struct WarpReduce {
  struct TempStorage {};
  using Tile = cooperative_groups::thread_block_tile<Width>;
  static_assert(!(Width & (Width - 1)), "the host has no warp of this width");

  explicit WarpReduce(TempStorage&) {}
  template <class Step> static OPGEN_INLINE T Reduce(T value, Step step, int valid = Width) {
    for (int by = 1; by < Width; by *= 2) {
      const T other = Tile::shfl_down(value, by);
      if (int(Tile::thread_rank()) + by < min(valid, Width)) value = step(value, other);
    }
    return value;
  }
  static OPGEN_INLINE T Sum(T value, int valid = Width) { return Reduce(value, cub::Sum(), valid); }
};

// Only the first thread gets the result.
template <class T, int X, BlockReduceAlgorithm = BLOCK_REDUCE_WARP_REDUCTIONS, int Y = 1, int Z = 1>
struct BlockReduce {
  static constexpr int kThreads = X * Y * Z;
  struct TempStorage { T of_warps[(kThreads + 31) / 32]; };
  TempStorage& storage;

  explicit BlockReduce(TempStorage& storage) : storage(storage) {}
  template <class Step> OPGEN_INLINE T Reduce(T value, Step step, int valid = kThreads) {
    const int rank = cooperative_groups::thread_block::thread_rank();
    valid = min(valid, kThreads);
    value = WarpReduce<T>::Reduce(value, step, valid - rank / 32 * 32);
    if (rank % 32 == 0) storage.of_warps[rank / 32] = value;
    __syncthreads();
    for (int warp = 1; !rank && 32 * warp < valid; ++warp) value = step(value, storage.of_warps[warp]);
    return value;
  }
  OPGEN_INLINE T Sum(T value, int valid = kThreads) { return Reduce(value, cub::Sum(), valid); }
};

template <class T, int X, BlockScanAlgorithm = BLOCK_SCAN_RAKING, int Y = 1, int Z = 1> struct BlockScan {
  static constexpr int kThreads = X * Y * Z;
  static_assert(kThreads % 32 == 0, "the host scans only whole warps");
  struct TempStorage { T of_warps[kThreads / 32]; };
  using Warp = cooperative_groups::thread_block_tile<32>;
  TempStorage& storage;

  explicit BlockScan(TempStorage& storage) : storage(storage) {}
  OPGEN_INLINE void InclusiveSum(T value, T& sum, T& total) { sum = before(value, total) + value; }
  OPGEN_INLINE void ExclusiveSum(T value, T& sum, T& total) { sum = before(value, total); }
  OPGEN_INLINE void InclusiveSum(T value, T& sum) { T total; InclusiveSum(value, sum, total); }
  OPGEN_INLINE void ExclusiveSum(T value, T& sum) { T total; ExclusiveSum(value, sum, total); }

 private:
  OPGEN_INLINE T before(T value, T& total) {
    const int rank = cooperative_groups::thread_block::thread_rank(), lane = rank % 32;
    for (int by = 1; by < 32; by *= 2) {
      const T other = Warp::shfl_up(value, by);
      if (lane >= by) value = other + value;
    }
    const T previous = Warp::shfl_up(value, 1);
    if (kThreads == 32) return total = Warp::shfl(value, 31), lane ? previous : T();
    if (lane == 31) storage.of_warps[rank / 32] = value;
    __syncthreads();
    T earlier = T(), all = T();
    for (int warp = 0; warp < kThreads / 32; ++warp) {
      if (warp == rank / 32) earlier = all;
      all = all + storage.of_warps[warp];
    }
    return total = all, lane ? earlier + previous : earlier;
  }
};

}  // namespace cub
