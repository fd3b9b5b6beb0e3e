// What the stand-ins for algorithms over a whole array share. They run on the host.
#pragma once
#include <algorithm>
#include <functional>
#include <numeric>
#include <vector>

#include "cuda_runtime.h"

namespace opgen_host {

// One call of such an algorithm. An array that it is given as a pointer is checked as a whole.
struct ArrayCall {
  const char* name;
  cudaStream_t stream;

  template <class From> auto read(From from, Size count) const {
    check(from, count, false);
    std::vector<std::decay_t<decltype(*from)>> items;
    for (Size at = 0; at < count; ++at) items.push_back(from[at]);
    return items;
  }
  template <class To, class T> To write(To to, const std::vector<T>& items) const {
    check(to, items.size(), true);
    for (Size at = 0; at < items.size(); ++at) to[at] = items[at];
    return to + items.size();
  }
  template <class Array> void check(Array array, Size count, bool writes) const {
    if constexpr (std::is_pointer_v<Array>) use_memory(name, array, count * sizeof *array, writes, stream);
  }
};

template <class Key, class Less> std::vector<Size> stable_order(const std::vector<Key>& keys, Less less) {
  std::vector<Size> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](Size a, Size b) { return less(keys[a], keys[b]); });
  return order;
}

template <class T> std::vector<T> in_order(const std::vector<T>& items, const std::vector<Size>& order) {
  std::vector<T> sorted;
  for (Size at : order) sorted.push_back(items[at]);
  return sorted;
}

template <class T, class Step> std::vector<T> inclusive(std::vector<T> items, Step step) {
  for (Size at = 1; at < items.size(); ++at) items[at] = step(items[at - 1], items[at]);
  return items;
}

template <class T, class Sum, class Step> std::vector<Sum> exclusive(const std::vector<T>& items, Sum sum, Step step) {
  std::vector<Sum> sums;
  for (const T& item : items) sums.push_back(sum), sum = step(sum, item);
  return sums;
}

}  // namespace opgen_host
