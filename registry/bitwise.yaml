# Each binary op has a Tensor and a Scalar overload, and one pair of kernels serves both.

- func: bitwise_and.Tensor(Tensor self, Tensor other) -> Tensor
  tags: pointwise
  dispatch:
    CPU: bitwise_and_cpu
    CUDA: bitwise_and_cuda
  autogen: bitwise_and.Tensor_out, bitwise_and_.Tensor

- func: bitwise_and.Scalar(Tensor self, Scalar other) -> Tensor
  tags: pointwise
  dispatch:
    CPU: bitwise_and_cpu
    CUDA: bitwise_and_cuda
  autogen: bitwise_and.Scalar_out, bitwise_and_.Scalar

- func: bitwise_or.Tensor(Tensor self, Tensor other) -> Tensor
  tags: pointwise
  dispatch:
    CPU: bitwise_or_cpu
    CUDA: bitwise_or_cuda
  autogen: bitwise_or.Tensor_out, bitwise_or_.Tensor

- func: bitwise_or.Scalar(Tensor self, Scalar other) -> Tensor
  tags: pointwise
  dispatch:
    CPU: bitwise_or_cpu
    CUDA: bitwise_or_cuda
  autogen: bitwise_or.Scalar_out, bitwise_or_.Scalar

- func: bitwise_xor.Tensor(Tensor self, Tensor other) -> Tensor
  tags: pointwise
  dispatch:
    CPU: bitwise_xor_cpu
    CUDA: bitwise_xor_cuda
  autogen: bitwise_xor.Tensor_out, bitwise_xor_.Tensor

- func: bitwise_xor.Scalar(Tensor self, Scalar other) -> Tensor
  tags: pointwise
  dispatch:
    CPU: bitwise_xor_cpu
    CUDA: bitwise_xor_cuda
  autogen: bitwise_xor.Scalar_out, bitwise_xor_.Scalar

- func: bitwise_left_shift.Tensor(Tensor self, Tensor other) -> Tensor
  tags: pointwise
  dispatch:
    CPU: bitwise_left_shift_cpu
    CUDA: bitwise_left_shift_cuda
  autogen: bitwise_left_shift.Tensor_out, bitwise_left_shift_.Tensor

- func: bitwise_left_shift.Scalar(Tensor self, Scalar other) -> Tensor
  tags: pointwise
  dispatch:
    CPU: bitwise_left_shift_cpu
    CUDA: bitwise_left_shift_cuda
  autogen: bitwise_left_shift.Scalar_out, bitwise_left_shift_.Scalar

- func: bitwise_right_shift.Tensor(Tensor self, Tensor other) -> Tensor
  tags: pointwise
  dispatch:
    CPU: bitwise_right_shift_cpu
    CUDA: bitwise_right_shift_cuda
  autogen: bitwise_right_shift.Tensor_out, bitwise_right_shift_.Tensor

- func: bitwise_right_shift.Scalar(Tensor self, Scalar other) -> Tensor
  tags: pointwise
  dispatch:
    CPU: bitwise_right_shift_cpu
    CUDA: bitwise_right_shift_cuda
  autogen: bitwise_right_shift.Scalar_out, bitwise_right_shift_.Scalar

- func: bitwise_not(Tensor self) -> Tensor
  tags: pointwise
  dispatch:
    CPU: bitwise_not_cpu
    CUDA: bitwise_not_cuda
  autogen: bitwise_not.out, bitwise_not_
