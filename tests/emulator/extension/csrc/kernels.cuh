#pragma once
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda_fp8.h>

#include <cub/cub.cuh>

template <class T> T rsqrt(T x) { return T(1) / sqrt(x); }
template <> float rsqrt(float x) { return rsqrtf(x); }

constexpr int kThreads = 64;
__constant__ float kScale[2];

template <class T>
__global__ void __launch_bounds__(kThreads) add_kernel(T* x, const T* y, int64_t count, const T* bias = nullptr) {
  const int64_t i = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i < count) x[i] = x[i] + y[i] + (bias ? bias[0] : T(0));
}

__global__ void reverse_kernel(float* x, bool waits) {
  extern __shared__ __align__(16) float tile[];
  tile[threadIdx.x] = x[threadIdx.x];
  if (waits) __syncthreads();
  x[threadIdx.x] = tile[blockDim.x - 1 - threadIdx.x];
}

template <class T> __global__ void transpose_kernel(T* x) {
  __shared__ alignas(16) T tile[4][5], spare[1'000];
  tile[threadIdx.y][threadIdx.x] = x[4 * threadIdx.y + threadIdx.x];
  __syncthreads();
  x[4 * threadIdx.y + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}

// Its rows are the sums by CUB, by a warp and by atomics, the running sums, and the sorted items.
__global__ void collective_kernel(const float* x, float* rows) {
  namespace cg = cooperative_groups;
  using Load = cub::BlockLoad<float, kThreads, 2, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
  using Store = cub::BlockStore<float, kThreads, 2, cub::BLOCK_STORE_TRANSPOSE>;
  using Reduce = cub::BlockReduce<float, kThreads>;
  using Scan = cub::BlockScan<float, kThreads>;
  using Sort = cub::BlockRadixSort<float, kThreads, 2>;
  __shared__ union {
    Load::TempStorage load;
    Store::TempStorage store;
    Scan::TempStorage scan;
    Sort::TempStorage sort;
  } storage;
  float items[2], sums[2];
  Load(storage.load).Load(x, items);
  const float sum = Reduce().Sum(items);
  if (!threadIdx.x) rows[0] = sum;
  const auto warp = cg::tiled_partition<32>(cg::this_thread_block());
  const float part = cg::reduce(warp, items[0] + items[1], cg::plus<float>());
  if (!warp.thread_rank()) atomicAdd(rows + 1, part);
  Scan(storage.scan).InclusiveSum(items, sums);
  __syncthreads();
  Store(storage.store).Store(rows + 2 * kThreads, sums);
  __syncthreads();
  Sort(storage.sort).Sort(items);
  __syncthreads();
  Store(storage.store).Store(rows + 4 * kThreads, items);
}

__global__ void quantize_kernel(at::PackedTensorAccessor32<at::Half, 1, at::RestrictPtrTraits> x, at::Float8_e4m3fn* y) {
  y[threadIdx.x].x = __nv_fp8_e4m3(__hmul(x[threadIdx.x], __float2half(kScale[1]))).__x;
}

__global__ void spread_kernel(float* x, float*, int64_t step) { x[threadIdx.x * step] = 0; }

__global__ void table_kernel(float** rows) { *rows[threadIdx.x] = threadIdx.x; }

__global__ void ptx_kernel(int* y, bool uses_barrier) {
  int lane, picked;
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  asm volatile("lop3.b32 %0, %1, %2, %3, 0xea;\n" : "=r"(picked) : "r"(lane), "n"(6), "n"(16));
  if (uses_barrier) asm volatile("bar.sync 1, 32;");
  y[threadIdx.x] = picked;
}

template <class Index> __global__ void clear_rows_kernel(char* x, Index width) {
  const Index row = blockIdx.x;
  x[row * width] = 0;
}

// Each lane sums a segment, and then hands its sum to the lanes on either side.
__global__ void rake_kernel(const float* x, float* rows) {
  using Layout = cub::BlockRakingLayout<float, kThreads>;
  __shared__ cub::Uninitialized<Layout::TempStorage> storage;
  const int thread = cub::RowMajorTid(kThreads, 1, 1);
  *Layout::PlacementPtr(storage.Alias(), thread) = x[thread];
  __syncthreads();
  if (thread >= Layout::RAKING_THREADS) return;
  const float* segment = Layout::RakingPtr(storage.Alias(), thread);
  const float sum = segment[0] + segment[Layout::SEGMENT_LENGTH - 1];
  rows[thread] = cub::ShuffleDown<32>(sum, 1, 31, cub::WarpMask<32>(0));
  rows[32 + thread] = cub::ShuffleUp<32>(sum, 1, 0, cub::WarpMask<32>(0));
}

// The threads past the end of a row read `scale` too.
__global__ void products_kernel(const float* grad, const float* x, const float* scale, float* y, int width) {
  const int at = blockIdx.x * width + threadIdx.x;
  const float product = threadIdx.x < width ? grad[at] * x[at] : 0, factor = scale[threadIdx.x];
  if (threadIdx.x < width) y[at] = product * factor;
}

__global__ void gate_kernel(const float* x, const float* gate, float* y) {
  y[blockIdx.x] = gate[blockIdx.x] != 0 ? x[blockIdx.x] : 0;
}

__global__ void heights_kernel(const float* points, float* y) {
  const int point = blockIdx.x * gridDim.y + blockIdx.y;
  y[point] = points[3 * point + 2];
}

__global__ void histogram_kernel(const int* idx, float* counts) { atomicAdd(counts + idx[blockIdx.x], 1.f); }
