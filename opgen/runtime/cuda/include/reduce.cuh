// Reductions over a warp or a block. Every thread must make the call, and every thread gets the
// result. A block's size must be a multiple of 32.
namespace opgen {

struct Sum {
  template <class V> __device__ V operator()(V a, V b) const { return a + b; }
};
struct Product {
  template <class V> __device__ V operator()(V a, V b) const { return a * b; }
};
// As in NumPy, and unlike CUDA's own max and min, a NaN wins.
struct Max {
  template <class V> __device__ V operator()(V a, V b) const { return a != a || a > b ? a : b; }
};
struct Min {
  template <class V> __device__ V operator()(V a, V b) const { return a != a || a < b ? a : b; }
};

// A value of any type, as the 32-bit words that a shuffle moves.
template <class V> struct Words {
  static constexpr int count = (sizeof(V) + 3) / 4;
  unsigned items[count];

  static __device__ Words of(V value) {
    Words words = {};
    memcpy(words.items, &value, sizeof(V));
    return words;
  }
  __device__ V value() const {
    V value;
    memcpy(&value, items, sizeof(V));
    return value;
  }
};

// `combine` must be commutative and associative.
template <class V, class Combine> __device__ V warp_reduce(V value, Combine combine) {
#pragma unroll
  for (int distance = 16; distance > 0; distance /= 2) {
    Words<V> other = Words<V>::of(value);
#pragma unroll
    for (int i = 0; i < other.count; ++i)
      other.items[i] = __shfl_xor_sync(0xffffffff, other.items[i], distance);
    value = combine(value, other.value());
  }
  return value;
}

template <class V, class Combine> __device__ V block_reduce(V value, Combine combine) {
  __shared__ Words<V> of_warps[32];
  const unsigned rank = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  const unsigned warps = blockDim.x * blockDim.y * blockDim.z / 32;
  value = warp_reduce(value, combine);
  if (warps == 1) return value;
  if (rank % 32 == 0) of_warps[rank / 32] = Words<V>::of(value);
  __syncthreads();
  value = of_warps[0].value();
  for (unsigned warp = 1; warp < warps; ++warp) value = combine(value, of_warps[warp].value());
  __syncthreads();  // The next call overwrites of_warps.
  return value;
}

template <class V> __device__ V warp_sum(V value) { return warp_reduce(value, Sum()); }
template <class V> __device__ V warp_max(V value) { return warp_reduce(value, Max()); }
template <class V> __device__ V warp_min(V value) { return warp_reduce(value, Min()); }
template <class V> __device__ V block_sum(V value) { return block_reduce(value, Sum()); }
template <class V> __device__ V block_max(V value) { return block_reduce(value, Max()); }
template <class V> __device__ V block_min(V value) { return block_reduce(value, Min()); }

}  // namespace opgen
