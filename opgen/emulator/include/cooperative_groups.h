// Stands in for CUDA's header of this name: blocks, and tiles of a warp.
#pragma once
#include "cuda_on_host.h"

namespace cooperative_groups {

struct thread_block {
  static OPGEN_INLINE void sync() { __syncthreads(); }
  static unsigned thread_rank() { return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x; }
  static unsigned size() { return blockDim.x * blockDim.y * blockDim.z; }
  static unsigned num_threads() { return size(); }
  static dim3 group_index() { return blockIdx; }
  static dim3 thread_index() { return threadIdx; }
  static dim3 group_dim() { return blockDim; }
  static dim3 dim_threads() { return blockDim; }
};

struct grid_group {
  static size_t block_rank() { return (size_t(blockIdx.z) * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x; }
  static size_t num_blocks() { return size_t(gridDim.x) * gridDim.y * gridDim.z; }
  static size_t thread_rank() { return block_rank() * thread_block::size() + thread_block::thread_rank(); }
  static size_t size() { return num_blocks() * thread_block::size(); }
  static size_t num_threads() { return size(); }
  static dim3 block_index() { return blockIdx; }
  static dim3 dim_blocks() { return gridDim; }
  static bool is_valid() { return true; }
  static OPGEN_INLINE void sync() {
    if (num_blocks() > 1) opgen_host::not_covered("a barrier across the grid");
    __syncthreads();
  }
};

template <unsigned Width, class Parent = void> struct thread_block_tile {
  static_assert(Width <= 32, "the host has no tile wider than a warp");
  unsigned parent_size;

  template <class Other> operator thread_block_tile<Width, Other>() const { return {parent_size}; }
  static constexpr unsigned size() { return Width; }
  static constexpr unsigned num_threads() { return Width; }
  static unsigned thread_rank() { return thread_block::thread_rank() % Width; }
  unsigned meta_group_rank() const { return thread_block::thread_rank() % parent_size / Width; }
  unsigned meta_group_size() const { return (parent_size + Width - 1) / Width; }

  static unsigned first_lane() { return opgen_host::own_lane() / Width * Width; }
  static unsigned mask() { return ~0u >> (32 - Width) << first_lane(); }
  static OPGEN_INLINE void sync() { __syncwarp(mask()); }
  static OPGEN_INLINE int any(int vote) { return __any_sync(mask(), vote); }
  static OPGEN_INLINE int all(int vote) { return __all_sync(mask(), vote); }
  static OPGEN_INLINE unsigned ballot(int vote) { return __ballot_sync(mask(), vote) >> first_lane(); }
  template <class T> static OPGEN_INLINE unsigned match_any(T value) { return __match_any_sync(mask(), value) >> first_lane(); }

#define OPGEN_TILE_SHUFFLE(name)                                        \
  template <class T> static OPGEN_INLINE T name(T value, int by) {      \
    struct Words { unsigned items[(sizeof(T) + 3) / 4]; };              \
    Words words = opgen_host::bit_cast<Words>(value);                   \
    for (unsigned& word : words.items) word = __##name##_sync(mask(), word, by, Width); \
    return opgen_host::bit_cast<T>(words);                              \
  }
  OPGEN_TILE_SHUFFLE(shfl) OPGEN_TILE_SHUFFLE(shfl_up) OPGEN_TILE_SHUFFLE(shfl_down) OPGEN_TILE_SHUFFLE(shfl_xor)
};

// The lanes of a warp that are at one place together.
struct coalesced_group {
  unsigned lanes;

  unsigned size() const { return __popc(lanes); }
  unsigned num_threads() const { return size(); }
  unsigned thread_rank() const { return __popc(lanes & ((1u << opgen_host::own_lane()) - 1)); }
  OPGEN_INLINE void sync() const { __syncwarp(lanes); }
  OPGEN_INLINE int any(int vote) const { return __any_sync(lanes, vote); }
  OPGEN_INLINE int all(int vote) const { return __all_sync(lanes, vote); }
  template <class T> OPGEN_INLINE T shfl(T value, unsigned rank) const {
    unsigned rest = lanes;
    for (rank %= size(); rank; --rank) rest &= rest - 1;
    return __shfl_sync(lanes, value, __ffs(rest) - 1);
  }
};

OPGEN_INLINE coalesced_group coalesced_threads() { return {__activemask()}; }
inline thread_block_tile<1> this_thread() { return {1}; }
inline thread_block this_thread_block() { return {}; }
inline grid_group this_grid() { return {}; }
template <class Group> OPGEN_INLINE void sync(const Group& group) { group.sync(); }
template <unsigned Width, class Parent> thread_block_tile<Width, Parent> tiled_partition(const Parent& parent) {
  return {parent.size()};
}

}  // namespace cooperative_groups
