// CUB's sorts of a tile, by a warp or a block. All are stable, and the first thread does the work.
#pragma once
#include "exchange.h"

namespace opgen_host {

// The positions 0 to `count`, sorted by merging. The result is in one of the two arrays.
template <class Index, class Less> OPGEN_INLINE Index* sorted_order(Index* order, Index* spare, Index count, Less less) {
  for (Index at = 0; at < count; ++at) order[at] = at;
  for (Index width = 1; width < count; width *= 2) {
    for (Index start = 0; start < count; start += 2 * width) {
      const Index middle = min(start + width, count), end = min(middle + width, count);
      for (Index at = start, left = start, right = middle; at < end; ++at) {
        const bool takes_right = left == middle || (right < end && less(order[right], order[left]));
        spare[at] = order[takes_right ? right++ : left++];
      }
    }
    Index* const merged = spare;
    spare = order, order = merged;
  }
  return order;
}

// The order of a radix sort: by some bits of the key, with its sign turned so that they sort as it does.
template <class Key> struct ByDigits {
  int begin_bit, end_bit;
  bool descends;

  Word digits(Key key) const {
    constexpr Word sign = 1ull << (8 * sizeof(Key) - 1);
    Word bits = bit_cast<Word>(key);
    if constexpr (kIsFloating<Key> || !kIsNumber<Key>) bits = bits > sign ? ~bits : bits | sign;
    else if (Key(-1) < Key(0)) bits ^= sign;
    return end_bit > begin_bit ? bits << (64 - end_bit) >> (64 - end_bit + begin_bit) : 0;
  }
  bool operator()(Key a, Key b) const { return descends ? digits(b) < digits(a) : digits(a) < digits(b); }
};

template <class Key, class Value, class Group, int N> struct TileSort {
  static constexpr int kItems = Group::kThreads * N;
  union TempStorage { Slots<Key, kItems> keys; Slots<Value, kItems> values; };
  TempStorage& storage;

  TileSort() : storage(private_storage<TempStorage>()) {}
  explicit TileSort(TempStorage& storage) : storage(storage) {}

 protected:
  // Items from `valid` on stay where they are. `values` may be null.
  template <class Less> OPGEN_INLINE void sort(Key* keys, Value* values, Less less, int valid, Layout layout) {
    int halves[2][kItems], *order = nullptr;
    valid = min(valid, kItems);
    put(storage.keys, keys);
    if (!Group::rank()) {
      Slots<Key, kItems> given = storage.keys;
      order = sorted_order(halves[0], halves[1], valid, [&](int a, int b) { return less(given[a], given[b]); });
    }
    take(storage.keys, keys, order, valid, layout);
    if (!values) return;
    put(storage.values, values);
    take(storage.values, values, order, valid, layout);
  }

 private:
  template <class T> static OPGEN_INLINE void put(Slots<T, kItems>& tile, const T* items) {
    Group::sync();
    for (int item = 0; item < N; ++item) tile[Group::rank() * N + item] = items[item];
    Group::sync();
  }

  template <class T> static OPGEN_INLINE void take(Slots<T, kItems>& tile, T* items, const int* order, int valid, Layout layout) {
    if (order) {
      Slots<T, kItems> given = tile;
      for (int at = 0; at < valid; ++at) tile[at] = given[order[at]];
    }
    Group::sync();
    for (int item = 0; item < N; ++item) items[item] = tile[place_of<Group, N>(layout, item)];
  }
};

template <class Key, class Value, class Group, int N> struct MergeSort : TileSort<Key, Value, Group, N> {
  using TileSort<Key, Value, Group, N>::TileSort;

  template <class Less> OPGEN_INLINE void Sort(Key (&keys)[N], Less less, int valid = Group::kThreads * N, Key = {}) {
    this->sort(keys, nullptr, less, valid, kBlocked);
  }
  template <class Less>
  OPGEN_INLINE void Sort(Key (&keys)[N], Value (&values)[N], Less less, int valid = Group::kThreads * N, Key = {}) {
    this->sort(keys, values, less, valid, kBlocked);
  }
  template <class... Given> OPGEN_INLINE void StableSort(Given&&... given) { Sort(given...); }
};

template <class Key, class Value, class Group, int N> struct RadixSort : TileSort<Key, Value, Group, N> {
  using TileSort<Key, Value, Group, N>::TileSort;

#define OPGEN_RADIX_SORT(name, descends, layout)                                                            \
  OPGEN_INLINE void name(Key (&keys)[N], int begin_bit = 0, int end_bit = 8 * sizeof(Key)) {                \
    this->sort(keys, nullptr, ByDigits<Key>{begin_bit, end_bit, descends}, this->kItems, layout);           \
  }                                                                                                         \
  OPGEN_INLINE void name(Key (&keys)[N], Value (&values)[N], int begin_bit = 0, int end_bit = 8 * sizeof(Key)) { \
    this->sort(keys, values, ByDigits<Key>{begin_bit, end_bit, descends}, this->kItems, layout);            \
  }
  OPGEN_RADIX_SORT(Sort, false, kBlocked)
  OPGEN_RADIX_SORT(SortDescending, true, kBlocked)
  OPGEN_RADIX_SORT(SortBlockedToStriped, false, kStriped)
  OPGEN_RADIX_SORT(SortDescendingBlockedToStriped, true, kStriped)
};

}  // namespace opgen_host

namespace cub {

template <class Key, int X, int N, class Value = NullType, int RadixBits = 4, bool Memoizes = true, int InnerScan = 0,
          int Banks = 0, int Y = 1, int Z = 1>
using BlockRadixSort = opgen_host::RadixSort<Key, Value, opgen_host::WholeBlock<X * Y * Z>, N>;
template <class Key, int X, int N, class Value = NullType, int Y = 1, int Z = 1>
using BlockMergeSort = opgen_host::MergeSort<Key, Value, opgen_host::WholeBlock<X * Y * Z>, N>;
template <class Key, int N, int Width = 32, class Value = NullType>
using WarpMergeSort = opgen_host::MergeSort<Key, Value, opgen_host::PartOfWarp<Width>, N>;

}  // namespace cub
