// A tensor's sizes, passed by value. As in Python, a negative dimension counts from the end.
namespace opgen {

struct Shape {
  long long ndim, size, sizes[16];
  __device__ long long operator[](int dim) const { return sizes[dim < 0 ? dim + ndim : dim]; }
};

}  // namespace opgen
