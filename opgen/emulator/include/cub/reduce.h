// CUB's reductions over a warp or a block, on numbers and small structs.
#pragma once
#include "basics.h"

namespace cub {

enum BlockReduceAlgorithm { BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY, BLOCK_REDUCE_RAKING, BLOCK_REDUCE_WARP_REDUCTIONS };

// Only the first lane gets the result. Lanes from `valid` on take no part.
template <class T, int Width = 32, int Arch = 0> struct WarpReduce {
  struct TempStorage {};
  using Tile = typename opgen_host::PartOfWarp<Width>::Tile;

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
template <class T, int X, BlockReduceAlgorithm = BLOCK_REDUCE_WARP_REDUCTIONS, int Y = 1, int Z = 1, int Arch = 0>
struct BlockReduce {
  static constexpr int kThreads = X * Y * Z;
  struct TempStorage { opgen_host::Slots<T, (kThreads + 31) / 32> of_warps; };
  TempStorage& storage;

  BlockReduce() : storage(opgen_host::private_storage<TempStorage>()) {}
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
  template <int N, class Step> OPGEN_INLINE T Reduce(T (&items)[N], Step step) {
    T value = items[0];
    for (int item = 1; item < N; ++item) value = step(value, items[item]);
    return Reduce(value, step);
  }
  OPGEN_INLINE T Sum(T value, int valid = kThreads) { return Reduce(value, cub::Sum(), valid); }
  template <int N> OPGEN_INLINE T Sum(T (&items)[N]) { return Reduce(items, cub::Sum()); }
};

}  // namespace cub
