// Stands in for Thrust's commonest algorithms. Each takes an execution policy first, or none.
#pragma once
#include "cuda_std.h"
#include "opgen_algorithms.h"

namespace thrust {

using std::equal_to, std::greater, std::less, std::multiplies, std::minus, std::plus;
using std::get, std::make_pair, std::make_tuple, std::pair, std::swap, std::tie, std::tuple;
using ::cuda::maximum, ::cuda::minimum;
using ::max, ::min;

template <class T> struct device_ptr {
  T* at;

  explicit device_ptr(T* at = nullptr) : at(at) {}
  T* get() const { return at; }
  T& operator*() const { return *at; }
  T& operator[](ptrdiff_t index) const { return at[index]; }
  device_ptr operator+(ptrdiff_t by) const { return device_ptr(at + by); }
  ptrdiff_t operator-(device_ptr other) const { return at - other.at; }
};
template <class T> device_ptr<T> device_pointer_cast(T* at) { return device_ptr<T>(at); }
template <class T> T* raw_pointer_cast(device_ptr<T> pointer) { return pointer.at; }
template <class T> T* raw_pointer_cast(T* at) { return at; }

struct Policy {
  cudaStream_t stream;

  Policy on(cudaStream_t other) const { return {other}; }
  template <class Allocator> Policy operator()(Allocator&&) const { return *this; }
  opgen_host::ArrayCall call() const { return {"Thrust", stream}; }
  template <class I> auto read(I first, I last) const { return call().read(raw_pointer_cast(first), last - first); }
  template <class O, class T> O write(O to, const std::vector<T>& items) const {
    return call().write(raw_pointer_cast(to), items), to + items.size();
  }
};
constexpr Policy device{}, seq{}, host{};
namespace cuda { constexpr Policy par{}, par_nosync{}; }

#define OPGEN_WITHOUT_POLICY(name)                                                          \
  template <class I, class... T, opgen_host::If<!std::is_same_v<I, Policy>> = 0>            \
  auto name(I first, T... rest) { return name(device, first, rest...); }

template <class I, class T> void fill(Policy policy, I first, I last, T value) { policy.write(first, std::vector(last - first, value)); }
template <class I, class O> O copy(Policy policy, I first, I last, O to) { return policy.write(to, policy.read(first, last)); }
template <class I> void sequence(Policy policy, I first, I last, long start = 0) {
  std::vector<long> items(last - first);
  std::iota(items.begin(), items.end(), start), policy.write(first, items);
}
template <class I, class T = std::decay_t<decltype(*std::declval<I>())>, class F = plus<>>
T reduce(Policy policy, I first, I last, T sum = T(), F step = {}) {
  for (auto item : policy.read(first, last)) sum = step(sum, item);
  return sum;
}
template <class I, class O, class F = plus<>> O inclusive_scan(Policy policy, I first, I last, O to, F step = {}) {
  return policy.write(to, opgen_host::inclusive(policy.read(first, last), step));
}
template <class I, class O, class T = std::decay_t<decltype(*std::declval<I>())>, class F = plus<>>
O exclusive_scan(Policy policy, I first, I last, O to, T sum = T(), F step = {}) {
  return policy.write(to, opgen_host::exclusive(policy.read(first, last), sum, step));
}
template <class I, class F = less<>> void sort(Policy policy, I first, I last, F is_less = {}) {
  const auto keys = policy.read(first, last);
  policy.write(first, opgen_host::in_order(keys, opgen_host::stable_order(keys, is_less)));
}
template <class I, class V, class F = less<>> void sort_by_key(Policy policy, I first, I last, V values, F is_less = {}) {
  const auto keys = policy.read(first, last);
  const auto order = opgen_host::stable_order(keys, is_less);
  policy.write(values, opgen_host::in_order(policy.read(values, values + (last - first)), order));
  policy.write(first, opgen_host::in_order(keys, order));
}
template <class I> I unique(Policy policy, I first, I last) {
  auto items = policy.read(first, last);
  return items.erase(std::unique(items.begin(), items.end()), items.end()), policy.write(first, items);
}
OPGEN_WITHOUT_POLICY(fill) OPGEN_WITHOUT_POLICY(copy) OPGEN_WITHOUT_POLICY(sequence) OPGEN_WITHOUT_POLICY(reduce)
OPGEN_WITHOUT_POLICY(inclusive_scan) OPGEN_WITHOUT_POLICY(exclusive_scan) OPGEN_WITHOUT_POLICY(unique)
OPGEN_WITHOUT_POLICY(sort) OPGEN_WITHOUT_POLICY(sort_by_key)
template <class... T> void stable_sort(T... given) { thrust::sort(given...); }
template <class... T> void stable_sort_by_key(T... given) { thrust::sort_by_key(given...); }

}  // namespace thrust

namespace at::cuda { struct ThrustAllocator {}; }
