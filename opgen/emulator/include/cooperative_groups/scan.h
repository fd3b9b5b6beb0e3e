// Stands in for CUDA's header of this name.
#pragma once
#include "reduce.h"

namespace cooperative_groups {

template <class Tile, class T, class Step = plus<T>>
OPGEN_INLINE T inclusive_scan(const Tile& tile, T value, Step step = {}) {
  for (unsigned by = 1; by < Tile::size(); by *= 2) {
    const T earlier = tile.shfl_up(value, by);
    if (tile.thread_rank() >= by) value = step(earlier, value);
  }
  return value;
}

template <class Tile, class T, class Step = plus<T>>
OPGEN_INLINE T exclusive_scan(const Tile& tile, T value, Step step = {}) {
  const T earlier = tile.shfl_up(inclusive_scan(tile, value, step), 1);
  return tile.thread_rank() ? earlier : T();
}

}  // namespace cooperative_groups
