// Stands in for CUDA's header of this name.
#pragma once
#include "../cooperative_groups.h"

namespace cooperative_groups {

#define OPGEN_STEP(name, formula) \
  template <class T> struct name { T operator()(T a, T b) const { return formula; } };
OPGEN_STEP(plus, a + b)
OPGEN_STEP(less, b < a ? b : a)
OPGEN_STEP(greater, a < b ? b : a)
OPGEN_STEP(bit_and, a & b)
OPGEN_STEP(bit_or, a | b)
OPGEN_STEP(bit_xor, a ^ b)

template <class Tile, class T, class Step> OPGEN_INLINE T reduce(const Tile& tile, T value, Step step) {
  for (int by = Tile::size() / 2; by; by /= 2) value = step(value, tile.shfl_xor(value, by));
  return value;
}

}  // namespace cooperative_groups
