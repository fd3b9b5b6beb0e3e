// The frame round the scalar body of a pointwise op. The device and the host compile the same text.
namespace opgen {

constexpr int kMaxDims = 8;  // MAX_DIMS in launch.py

// Philox4x32-10. The counter is the element's index and how often it has drawn, so the numbers
// do not depend on the size of the launch.
template <class Real> struct Random {
  const unsigned* seed;
  long long index;
  unsigned draws = 0;

  __device__ Real uniform() {
    unsigned a = index, b = index >> 32, c = draws++, d = 0, key0 = seed[0], key1 = seed[1];
#pragma unroll
    for (int round = 0; round < 10; ++round, key0 += 0x9E3779B9u, key1 += 0xBB67AE85u) {
      const unsigned long long first = 0xD2511F53ull * a, second = 0xCD9E8D57ull * c;
      a = (second >> 32) ^ b ^ key0;
      b = second;
      c = (first >> 32) ^ d ^ key1;
      d = first;
    }
    if (sizeof(Real) == 4) return (a >> 8) * (1.0f / (1 << 24));
    return (((unsigned long long)a << 21) | (b >> 11)) * (1.0 / (1ull << 53));
  }

  __device__ Real normal() {
    const Real radius = sqrt(Real(-2) * log(Real(1) - uniform()));
    return radius * cos(Real(6.283185307179586) * uniform());
  }
};

// The alignment lets the compiler move a whole pack with one instruction.
template <class Stored, int N> struct alignas(sizeof(Stored) * N) Pack { Stored items[N]; };

enum Use { kRead = 1, kWrite = 2, kOptional = 4, kPerRow = 8, kSummed = 16 };

// One tensor of a call: the address of an element, and which row of strides belongs to it.
template <int Row, class S, int Uses> struct Operand {
  using Stored = S;
  static constexpr int row = Row, uses = Uses;
  void* data;

  __device__ bool is_given() const { return !(uses & kOptional) || data; }
  __device__ Operand shifted(long long bytes) const {
    return {is_given() ? static_cast<char*>(data) + bytes : nullptr};
  }
};

// N neighbouring elements of an operand, in registers.
template <class Tensor, int N> struct Lanes {
  using Stored = typename Tensor::Stored;
  Tensor tensor;
  typename Types<Stored>::Value values[N] = {};

  __device__ explicit Lanes(Tensor operand) : tensor(operand) {
    if (!(Tensor::uses & kRead) || !tensor.is_given()) return;
    const Pack<Stored, N> pack = *static_cast<const Pack<Stored, N>*>(tensor.data);
#pragma unroll
    for (int lane = 0; lane < N; ++lane) values[lane] = pack.items[lane];
  }

  __device__ void store() const {
    if (!(Tensor::uses & kWrite) || !tensor.is_given()) return;
    Pack<Stored, N> pack;
#pragma unroll
    for (int lane = 0; lane < N; ++lane) pack.items[lane] = values[lane];
    *static_cast<Pack<Stored, N>*>(tensor.data) = pack;
  }
};

// Every load comes before any store, so a result may go where an input lies.
template <int N, class Body, class... Loaded>
__device__ __forceinline__ void apply(Body& body, long long index, Loaded... lanes) {
#pragma unroll
  for (int lane = 0; lane < N; ++lane) body(index + lane, lanes.values[lane]...);
  (lanes.store(), ...);
}

// Dense, aligned operands: a thread takes N elements, which are 128 bits of the widest.
template <int N> struct Contiguous {
  long long count;

  template <int Width, class Body, class... Tensors>
  __device__ __forceinline__ void from(long long first, Body& body, Tensors... tensors) const {
    const long long step = thread_count() * Width;
    for (long long i = first + thread_index() * Width; i + Width <= count; i += step)
      apply<Width>(body, i, Lanes<Tensors, Width>(
          tensors.shifted(i * (long long)sizeof(typename Tensors::Stored)))...);
  }

  template <class Body, class... Tensors>
  __device__ __forceinline__ void operator()(Body body, Tensors... tensors) const {
    from<N>(0, body, tensors...);
    from<1>(count - count % N, body, tensors...);
  }
};

// Any layout. Dimension 0 moves fastest, and strides are in bytes.
template <int Rows> struct Strided {
  long long count, ndim, sizes[kMaxDims], strides[Rows][kMaxDims];

  // Adds to `offsets` where element `rest` lies in each operand.
  __device__ __forceinline__ void locate(long long rest, long long* offsets) const {
#pragma unroll
    for (int dim = 0; dim < kMaxDims; ++dim) {
      if (dim >= ndim) break;
      // A GPU divides 64-bit numbers several times more slowly.
      const long long next = dim + 1 == ndim ? 0
          : count >> 32 ? rest / sizes[dim] : (unsigned)rest / (unsigned)sizes[dim];
#pragma unroll
      for (int row = 0; row < Rows; ++row)
        offsets[row] += (rest - next * sizes[dim]) * strides[row][dim];
      rest = next;
    }
  }

  template <class Body, class... Tensors>
  __device__ __forceinline__ void operator()(Body body, Tensors... tensors) const {
    for (long long i = thread_index(); i < count; i += thread_count()) {
      long long offsets[Rows] = {};
      locate(i, offsets);
      apply<1>(body, i, Lanes<Tensors, 1>(tensors.shifted(offsets[Tensors::row]))...);
    }
  }
};

}  // namespace opgen
