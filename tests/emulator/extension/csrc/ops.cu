#include <ATen/cuda/CUDAContext.h>
#include <c10/cuda/CUDAGuard.h>
#include <torch/extension.h>

#include "kernels.cuh"

#define STREAM at::cuda::getCurrentCUDAStream()

void gemm(const at::Tensor& x);

void accumulate(const at::Tensor& total, const at::Tensor& x) {
  TORCH_CHECK(total.is_contiguous() && x.is_contiguous() && total.sizes() == x.sizes(), "bad layout");
  if (!x.numel()) return;
  const c10::cuda::CUDAGuard guard(x.device());
  AT_DISPATCH_REDUCED_FLOATING_TYPES(x.scalar_type(), "accumulate", [&] {
    add_kernel<<<(x.numel() + kThreads - 1) / kThreads, kThreads, 0, STREAM>>>(
        total.data_ptr<scalar_t>(), x.const_data_ptr<scalar_t>(), x.numel());
  });
}

void add(at::Tensor x, at::Tensor y, int blocks, int threads) {
  const auto kernel = add_kernel<float>;
  kernel << <blocks, threads >> >(x.data_ptr<float>(), y.data_ptr<float>(),
                                blocks * threads, NULL);
}

void reverse(at::Tensor x, bool waits, int bytes, bool opts_in) {
  if (opts_in) C10_CUDA_CHECK(cudaFuncSetAttribute(reverse_kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes));
  float* start = x.data_ptr<float>();
  void* values[] = {&start, &waits};
  cudaLaunchKernel((void*)reverse_kernel, 1, x.numel(), values, bytes, STREAM);
}

at::Tensor collective(at::Tensor x) {
  auto rows = x.new_empty({3, 2 * kThreads});
  cudaMemsetAsync(rows.data_ptr(), 0, rows.nbytes(), STREAM);
  collective_kernel<<<1, kThreads, 0, STREAM>>>(x.data_ptr<float>(), rows.data_ptr<float>());
  return rows;
}

at::Tensor quantize(at::Tensor x, float scale) {
  cudaMemcpyToSymbol(kScale, &scale, sizeof scale, sizeof scale);
  auto y = at::empty_like(x, at::kFloat8_e4m3fn);
  quantize_kernel<<<1, x.numel(), 0, STREAM>>>(
      x.packed_accessor32<at::Half, 1, at::RestrictPtrTraits>(), y.data_ptr<at::Float8_e4m3fn>());
  return y;
}

float total(at::Tensor x, int count) {
  auto sums = at::empty_like(x);
  size_t bytes = 1;
  cub::DeviceScan::InclusiveSum(&bytes, bytes, x.data_ptr<float>(), sums.data_ptr<float>(), count, STREAM);
  return sums[count - 1].item<float>();
}

void transpose(at::Tensor x) { transpose_kernel<<<1, dim3(4, 4), 0, STREAM>>>(x.data_ptr<float>()); }
void spread(at::Tensor x, at::Tensor y, int64_t step) { spread_kernel<<<1, 2, 0, STREAM>>>(x.data_ptr<float>(), y.data_ptr<float>(), step); }
void rake(at::Tensor x, at::Tensor rows) { rake_kernel<<<1, kThreads, 0, STREAM>>>(x.data_ptr<float>(), rows.data_ptr<float>()); }
void absent(at::Tensor x) { gemm(x); }
void number(at::Tensor table) { table_kernel<<<1, table.numel(), 0, STREAM>>>((float**)table.data_ptr()); }
void ptx(at::Tensor y, bool uses_barrier) { ptx_kernel<<<1, y.numel(), 0, STREAM>>>(y.data_ptr<int>(), uses_barrier); }

void clear_rows(at::Tensor x, bool is_wide) {
  if (is_wide) clear_rows_kernel<int64_t><<<x.size(0), 1, 0, STREAM>>>((char*)x.data_ptr(), x.size(1));
  else clear_rows_kernel<int><<<x.size(0), 1, 0, STREAM>>>((char*)x.data_ptr(), x.size(1));
}

at::Tensor products(at::Tensor grad, at::Tensor x, at::Tensor scale) {
  TORCH_CHECK(grad.dim() == 2 && x.dim() == 2 && x.numel() && x.size(1) <= 512, "bad shapes");
  TORCH_CHECK(scale.dim() == 1 && scale.size(0) == x.size(1), "bad shapes");
  TORCH_CHECK(grad.is_contiguous() && x.is_contiguous() && scale.is_contiguous(), "bad layout");
  auto y = at::empty_like(x);
  products_kernel<<<x.size(0), (x.size(1) + 3) / 4 * 4, 0, STREAM>>>(
      grad.data_ptr<float>(), x.data_ptr<float>(), scale.data_ptr<float>(), y.data_ptr<float>(), x.size(1));
  return y;
}

// It takes `std` to be contiguous, which changes no result while none of its numbers is 0.
at::Tensor gated(at::Tensor x, at::Tensor std) {
  TORCH_CHECK(x.dim() == 1 && x.numel() && x.is_contiguous() && std.sizes() == x.sizes() && std.stride(0), "bad input");
  auto y = at::empty_like(x);
  gate_kernel<<<x.numel(), 1, 0, STREAM>>>(x.data_ptr<float>(), std.data_ptr<float>(), y.data_ptr<float>());
  return y;
}

// It takes on trust that a point has three coordinates.
at::Tensor heights(at::Tensor points) {
  TORCH_CHECK(points.dim() > 1 && points.numel() && points.is_contiguous(), "bad input");
  auto y = points.new_empty({points.size(0), points.size(1)});
  heights_kernel<<<dim3(points.size(0), points.size(1)), 1, 0, STREAM>>>(points.data_ptr<float>(), y.data_ptr<float>());
  return y;
}

at::Tensor histogram(at::Tensor like, at::Tensor idx, int n) {
  TORCH_CHECK(idx.numel() && idx.is_contiguous(), "bad input");
  auto counts = like.new_zeros({n});
  histogram_kernel<<<idx.numel(), 1, 0, STREAM>>>(idx.data_ptr<int>(), counts.data_ptr<float>());
  return counts;
}

void clear(const at::Tensor& x) {
  TORCH_CHECK(x.is_contiguous() && x.numel(), "bad layout");
  clear_rows_kernel<int64_t><<<1, 1>>>((char*)x.data_ptr(), 0);
}

TORCH_LIBRARY(sample_ops, m) {
  m.def("accumulate(Tensor total, Tensor x) -> ()");
  m.def("clear(Tensor! x) -> ()");
  m.def("gemm(Tensor x) -> ()");
}

TORCH_LIBRARY_IMPL(sample_ops, CUDA, m) {
  m.impl("accumulate", &accumulate);
  m.impl("clear", &clear);
  m.impl("gemm", &gemm);
}

void zero(at::Tensor x) { x.zero_(); }
static auto by_name = torch::RegisterOperators().op("sample_named::zero", &zero);

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.def("add", &add);
  m.def("products", &products);
  m.def("rake", &rake);
  m.def("gated", &gated);
  m.def("heights", &heights);
  m.def("histogram", &histogram);
  m.def("reverse", &reverse);
  m.def("collective", &collective);
  m.def("quantize", &quantize);
  m.def("transpose", &transpose);
  m.def("spread", &spread);
  m.def("absent", &absent);
  m.def("total", &total);
  m.def("number", &number);
  m.def("ptx", &ptx);
  m.def("clear_rows", &clear_rows);
}
