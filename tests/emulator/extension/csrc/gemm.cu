#include <cutlass/gemm/device/gemm.h>

void gemm(const at::Tensor& x) {}
