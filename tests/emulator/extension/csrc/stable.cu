#if __has_include(<torch/csrc/stable/macros.h>)
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/macros.h>
#include <torch/csrc/stable/tensor.h>

__global__ void count_kernel(int* y) { y[threadIdx.x] = threadIdx.x; }

void count(torch::stable::Tensor y) {
  void* stream;
  aoti_torch_get_current_cuda_stream(y.get_device_index(), &stream);
  count_kernel<<<1, y.numel(), 0, cudaStream_t(stream)>>>(static_cast<int*>(y.data_ptr()));
  STD_CUDA_KERNEL_LAUNCH_CHECK();
}

STABLE_TORCH_LIBRARY(sample_stable, m) { m.def("count(Tensor! y) -> ()"); }
STABLE_TORCH_LIBRARY_IMPL(sample_stable, CUDA, m) { m.impl("count", TORCH_BOX(&count)); }
#endif
