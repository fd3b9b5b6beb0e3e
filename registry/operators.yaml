# The ops behind Python's operators. `autogen` derives the augmented ones, such as `|=`.

- func: __and__.Tensor(Tensor self, Tensor other) -> Tensor
  tags: pointwise
  dispatch:
    CPU: bitwise_and_cpu
    CUDA: bitwise_and_cuda
  autogen: __iand__.Tensor

- func: __and__.Scalar(Tensor self, Scalar other) -> Tensor
  tags: pointwise
  dispatch:
    CPU: bitwise_and_cpu
    CUDA: bitwise_and_cuda
  autogen: __iand__.Scalar

- func: __or__.Tensor(Tensor self, Tensor other) -> Tensor
  tags: pointwise
  dispatch:
    CPU: bitwise_or_cpu
    CUDA: bitwise_or_cuda
  autogen: __ior__.Tensor

- func: __or__.Scalar(Tensor self, Scalar other) -> Tensor
  tags: pointwise
  dispatch:
    CPU: bitwise_or_cpu
    CUDA: bitwise_or_cuda
  autogen: __ior__.Scalar

- func: __xor__.Tensor(Tensor self, Tensor other) -> Tensor
  tags: pointwise
  dispatch:
    CPU: bitwise_xor_cpu
    CUDA: bitwise_xor_cuda
  autogen: __ixor__.Tensor

- func: __xor__.Scalar(Tensor self, Scalar other) -> Tensor
  tags: pointwise
  dispatch:
    CPU: bitwise_xor_cpu
    CUDA: bitwise_xor_cuda
  autogen: __ixor__.Scalar

- func: __lshift__.Tensor(Tensor self, Tensor other) -> Tensor
  tags: pointwise
  dispatch:
    CPU: bitwise_left_shift_cpu
    CUDA: bitwise_left_shift_cuda
  autogen: __ilshift__.Tensor

- func: __lshift__.Scalar(Tensor self, Scalar other) -> Tensor
  tags: pointwise
  dispatch:
    CPU: bitwise_left_shift_cpu
    CUDA: bitwise_left_shift_cuda
  autogen: __ilshift__.Scalar

- func: __rshift__.Tensor(Tensor self, Tensor other) -> Tensor
  tags: pointwise
  dispatch:
    CPU: bitwise_right_shift_cpu
    CUDA: bitwise_right_shift_cuda
  autogen: __irshift__.Tensor

- func: __rshift__.Scalar(Tensor self, Scalar other) -> Tensor
  tags: pointwise
  dispatch:
    CPU: bitwise_right_shift_cpu
    CUDA: bitwise_right_shift_cuda
  autogen: __irshift__.Scalar

- func: __invert__(Tensor self) -> Tensor
  tags: pointwise
  dispatch:
    CPU: bitwise_not_cpu
    CUDA: bitwise_not_cuda
