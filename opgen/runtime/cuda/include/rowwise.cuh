// The frame round the body of a rowwise op. A block takes one row at a time, and runs the body over
// it once for each reduction and once more to store. The compiler drops what a pass does not need.
namespace opgen {

// Small integers are summed in 64 bits, and the mean of integers is a double.
template <class T> struct Totals { using Sum = T; using Mean = T; };
#define OPGEN_INTEGER_TOTALS(Integer, Wide) \
  template <> struct Totals<Integer> { using Sum = Wide; using Mean = double; };
OPGEN_INTEGER_TOTALS(bool, long long)
OPGEN_INTEGER_TOTALS(signed char, long long)
OPGEN_INTEGER_TOTALS(short, long long)
OPGEN_INTEGER_TOTALS(int, long long)
OPGEN_INTEGER_TOTALS(long long, long long)
OPGEN_INTEGER_TOTALS(unsigned char, unsigned long long)
OPGEN_INTEGER_TOTALS(unsigned short, unsigned long long)
OPGEN_INTEGER_TOTALS(unsigned, unsigned long long)
OPGEN_INTEGER_TOTALS(unsigned long long, unsigned long long)

// Each reduction has `add` for one element, `finish` for the whole block, and then a `result`.
template <class V, class Combine, int Identity> struct Fold {
  using Value = V;
  V total = V(Identity);
  __device__ void add(V value, long long) { total = Combine()(total, value); }
  __device__ void finish(long long) { total = block_reduce(total, Combine()); }
  __device__ V result() const { return total; }
};
template <class T> using row_sum = Fold<typename Totals<T>::Sum, Sum, 0>;
template <class T> using row_prod = Fold<typename Totals<T>::Sum, Product, 1>;

template <class T, class V = typename Totals<T>::Mean> struct row_mean : Fold<V, Sum, 0> {
  __device__ void finish(long long width) {
    this->total = block_sum(this->total) / V(typename Types<V>::Real(width));
  }
};

// A value and its column, which is -1 until there is one. Of equal values the first is kept.
template <class T, bool Largest> struct Extreme {
  using Value = T;
  struct Best { T value; long long column; } best = {T(0), -1};

  static __device__ Best better(Best a, Best b) {
    if (a.column < 0 || b.column < 0) return a.column < 0 ? b : a;
    const bool a_is_nan = a.value != a.value, b_is_nan = b.value != b.value;
    if (a.value == b.value || (a_is_nan && b_is_nan)) return a.column < b.column ? a : b;
    return a_is_nan || (Largest ? a.value > b.value : a.value < b.value) ? a : b;
  }
  __device__ void add(T value, long long column) { best = better(best, {value, column}); }
  __device__ void finish(long long) {
    best = block_reduce(best, [](Best a, Best b) { return better(a, b); });
  }
  __device__ T result() const { return best.value; }
};
template <class T, bool Largest> struct ArgExtreme : Extreme<T, Largest> {
  __device__ long long result() const { return this->best.column; }
};
template <class T> using row_max = Extreme<T, true>;
template <class T> using row_min = Extreme<T, false>;
template <class T> using row_argmax = ArgExtreme<T, true>;
template <class T> using row_argmin = ArgExtreme<T, false>;

// What the body calls in place of `row_sum` and its like. `age` counts passes since the
// reduction's own. Until that is over the result goes unused, and is 1 so that it may be a divisor.
template <class Reduction> struct Step {
  Reduction& reduction;
  int age;
  long long column;

  __device__ auto operator()(typename Reduction::Value value) const {
    if (age == 0) reduction.add(value, column);
    return age > 0 ? reduction.result() : decltype(reduction.result())(1);
  }
};
template <class Reduction>
__device__ Step<Reduction> step(Reduction& reduction, int age, long long column) {
  return {reduction, age, column};
}

// One element of an operand, in a register. A row of no columns has only those that are per row.
template <class Tensor> struct Cell {
  using Stored = typename Tensor::Stored;
  Stored* const at;
  typename Types<Stored>::Value value = {};

  __device__ Cell(Tensor tensor, bool in_row)
      : at(in_row || Tensor::uses & kPerRow ? static_cast<Stored*>(tensor.data) : nullptr) {
    if (Tensor::uses & kRead && at) value = *at;
  }

  __device__ void store(long long column) const {
    if (!(Tensor::uses & kWrite) || !at || (Tensor::uses & kPerRow && column)) return;
    if constexpr ((Tensor::uses & kSummed) != 0) *at += value;
    else *at = value;
  }
};

// `rows` gives the start of each row, and `steps` each operand's stride along one, in bytes.
template <int Count> struct Rows {
  Strided<Count> rows;
  long long width, steps[Count];

  // A summed result has a row of partial sums for each block, so that no two blocks collide.
  template <class Tensor>
  __device__ Cell<Tensor> cell(Tensor tensor, const long long* starts, long long column) const {
    const long long step = steps[Tensor::row];
    const long long start = Tensor::uses & kSummed ? blockIdx.x * width * step : starts[Tensor::row];
    return {tensor.shifted(start + column * step), column < width};
  }

  template <bool Last, class Body, class... Cells>
  static __device__ __forceinline__ void apply(Body& body, int pass, long long column, Cells... c) {
    body(pass, column, c.value...);
    if (Last) (c.store(column), ...);
  }

  template <bool Last, class Body, class... Tensors>
  __device__ __forceinline__ void run(
      const long long* starts, int pass, Body& body, Tensors... tensors) const {
    const long long end = Last && !width ? 1 : width;
    for (long long column = threadIdx.x; column < end; column += blockDim.x)
      apply<Last>(body, pass, column, cell(tensors, starts, column)...);
  }
};

}  // namespace opgen
