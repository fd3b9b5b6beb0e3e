// CUB's operators and small types, and what its stand-ins share.
#pragma once
#include "../cooperative_groups.h"

#define CUB_VERSION 200802
#define CUB_PTX_WARP_THREADS 32

namespace opgen_host {

// Room for values, with no constructor, so that it can be shared or lie in a union.
template <class T, int Count> struct Slots {
  alignas(T) char bytes[Count * sizeof(T)];
  OPGEN_INLINE T& operator[](int index) { return reinterpret_cast<T*>(bytes)[index]; }
};

// The threads that work on one tile: a block, or `Threads` lanes of a warp.
template <int Threads> struct WholeBlock {
  static constexpr int kThreads = Threads;
  static int rank() { return cooperative_groups::thread_block::thread_rank(); }
  static OPGEN_INLINE void sync() { __syncthreads(); }
};
template <int Threads> struct PartOfWarp {
  static_assert(!(Threads & (Threads - 1)), "the host has no warp of this width");
  static constexpr int kThreads = Threads;
  using Tile = cooperative_groups::thread_block_tile<Threads>;
  static int rank() { return Tile::thread_rank(); }
  static OPGEN_INLINE void sync() { Tile::sync(); }
};

// A class that is given no storage has some of its own.
template <class Storage> OPGEN_INLINE Storage& private_storage() {
  __shared__ Storage storage;
  return storage;
}

}  // namespace opgen_host

namespace cub {

struct NullType {};
template <int Value> struct Int2Type { enum { VALUE = Value }; };
template <int N> struct Log2 { enum { VALUE = N > 1 ? 32 - __builtin_clz(N - 1) : 0 }; };
template <int N> struct PowerOfTwo { enum { VALUE = !(N & (N - 1)) }; };

template <class K, class V> struct KeyValuePair {
  using Key = K;
  using Value = V;
  K key;
  V value;

  KeyValuePair() = default;
  KeyValuePair(const K& key, const V& value) : key(key), value(value) {}
};

struct Sum { template <class T, class U> auto operator()(T a, U b) const { return a + b; } };
struct Max { template <class T, class U> auto operator()(T a, U b) const { return b > a ? b : a; } };
struct Min { template <class T, class U> auto operator()(T a, U b) const { return b < a ? b : a; } };
struct Equality { template <class T> bool operator()(T a, T b) const { return a == b; } };
struct Inequality { template <class T> bool operator()(T a, T b) const { return a != b; } };
// Of equal values, the one with the lower key wins.
struct ArgMax {
  template <class Pair> Pair operator()(Pair a, Pair b) const {
    return b.value > a.value || (a.value == b.value && b.key < a.key) ? b : a;
  }
};
struct ArgMin {
  template <class Pair> Pair operator()(Pair a, Pair b) const {
    return b.value < a.value || (a.value == b.value && b.key < a.key) ? b : a;
  }
};

OPGEN_INLINE void CTA_SYNC() { __syncthreads(); }
OPGEN_INLINE void WARP_SYNC(unsigned mask) { __syncwarp(mask); }
inline unsigned LaneId() { return opgen_host::own_lane(); }
template <int Width, class T> OPGEN_INLINE T ShuffleIndex(T value, int lane, unsigned) {
  return opgen_host::PartOfWarp<Width>::Tile::shfl(value, lane);
}

}  // namespace cub
