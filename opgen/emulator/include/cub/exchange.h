// CUB's loads, stores and exchanges of a tile, by a warp or a block.
#pragma once
#include "basics.h"

namespace opgen_host {

// Which item of a tile a thread holds: neighbours, or one from each round of its group or its warp.
enum Layout { kBlocked, kStriped, kWarpStriped };

template <class Group, int N> int place_of(Layout layout, int item) {
  const int rank = Group::rank(), width = layout == kStriped ? Group::kThreads : min(Group::kThreads, 32);
  return layout == kBlocked ? rank * N + item : rank / width * width * N + item * width + rank % width;
}

template <class T, class Group, int N> struct Exchange {
  struct TempStorage { Slots<T, Group::kThreads * N> tile; };
  TempStorage& storage;

  Exchange() : storage(private_storage<TempStorage>()) {}
  explicit Exchange(TempStorage& storage) : storage(storage) {}

#define OPGEN_EXCHANGE(name, from, to)                                                 \
  template <class U> OPGEN_INLINE void name(const T (&items)[N], U (&results)[N]) {    \
    rearrange(items, results, from, to);                                               \
  }                                                                                    \
  OPGEN_INLINE void name(T (&items)[N]) { name(items, items); }
  OPGEN_EXCHANGE(StripedToBlocked, kStriped, kBlocked)
  OPGEN_EXCHANGE(BlockedToStriped, kBlocked, kStriped)
  OPGEN_EXCHANGE(WarpStripedToBlocked, kWarpStriped, kBlocked)
  OPGEN_EXCHANGE(BlockedToWarpStriped, kBlocked, kWarpStriped)

  template <class U> OPGEN_INLINE void rearrange(const T (&items)[N], U (&results)[N], Layout from, Layout to) {
    for (int item = 0; item < N; ++item) storage.tile[place_of<Group, N>(from, item)] = items[item];
    if (from == kWarpStriped || to == kWarpStriped) __syncwarp();
    else Group::sync();
    for (int item = 0; item < N; ++item) results[item] = storage.tile[place_of<Group, N>(to, item)];
  }
};

// Memory is accessed in the layout `InMemory`. If `Transposes`, a thread holds neighbours all the same.
template <class T, class Group, int N, Layout InMemory, bool Transposes> struct Transfer {
  using Tile = Exchange<T, Group, N>;
  struct TempStorage { Slots<typename Tile::TempStorage, Transposes> tile; char never_empty[!Transposes]; };
  TempStorage& storage;

  Transfer() : storage(private_storage<TempStorage>()) {}
  explicit Transfer(TempStorage& storage) : storage(storage) {}

  template <class From> OPGEN_INLINE void Load(From from, T (&items)[N], int valid = Group::kThreads * N) {
    for (int item = 0; item < N; ++item)
      if (place_of<Group, N>(InMemory, item) < valid) items[item] = from[place_of<Group, N>(InMemory, item)];
    if (Transposes) Tile(storage.tile[0]).rearrange(items, items, InMemory, kBlocked);
  }
  template <class From, class U> OPGEN_INLINE void Load(From from, T (&items)[N], int valid, U otherwise) {
    for (T& item : items) item = otherwise;
    Load(from, items, valid);
  }
  template <class To> OPGEN_INLINE void Store(To to, T (&items)[N], int valid = Group::kThreads * N) {
    if (Transposes) Tile(storage.tile[0]).rearrange(items, items, kBlocked, InMemory);
    for (int item = 0; item < N; ++item)
      if (place_of<Group, N>(InMemory, item) < valid) to[place_of<Group, N>(InMemory, item)] = items[item];
  }
};

// Each of CUB's four lists of algorithms has this order.
enum Algorithm { kDirect, kDirectStriped, kVectorize, kTranspose, kWarpTranspose, kTimesliced };

// Time slices share one warp's storage. Here that algorithm needs none.
constexpr Layout layout_of(int algorithm) {
  return algorithm == kDirectStriped || algorithm == kTranspose ? kStriped : algorithm == kWarpTranspose ? kWarpStriped : kBlocked;
}
template <class T, class Group, int N, int Which>
using TransferBy = Transfer<T, Group, N, layout_of(Which), Which == kTranspose || Which == kWarpTranspose>;

}  // namespace opgen_host

namespace cub {

#define OPGEN_TRANSFERS(Verb, VERB)                                                                     \
  enum Block##Verb##Algorithm {                                                                         \
    BLOCK_##VERB##_DIRECT, BLOCK_##VERB##_STRIPED, BLOCK_##VERB##_VECTORIZE, BLOCK_##VERB##_TRANSPOSE,  \
    BLOCK_##VERB##_WARP_TRANSPOSE, BLOCK_##VERB##_WARP_TRANSPOSE_TIMESLICED,                            \
  };                                                                                                    \
  enum Warp##Verb##Algorithm {                                                                          \
    WARP_##VERB##_DIRECT, WARP_##VERB##_STRIPED, WARP_##VERB##_VECTORIZE, WARP_##VERB##_TRANSPOSE,      \
  };                                                                                                    \
  template <class T, int X, int N, Block##Verb##Algorithm Which = BLOCK_##VERB##_DIRECT, int Y = 1, int Z = 1> \
  using Block##Verb = opgen_host::TransferBy<T, opgen_host::WholeBlock<X * Y * Z>, N, Which>;           \
  template <class T, int N, Warp##Verb##Algorithm Which = WARP_##VERB##_DIRECT, int Width = 32>         \
  using Warp##Verb = opgen_host::TransferBy<T, opgen_host::PartOfWarp<Width>, N, Which>;
OPGEN_TRANSFERS(Load, LOAD)
OPGEN_TRANSFERS(Store, STORE)

template <class T, int X, int N, bool Timesliced = false, int Y = 1, int Z = 1>
using BlockExchange = opgen_host::Exchange<T, opgen_host::WholeBlock<X * Y * Z>, N>;
template <class T, int N, int Width = 32> using WarpExchange = opgen_host::Exchange<T, opgen_host::PartOfWarp<Width>, N>;

}  // namespace cub
