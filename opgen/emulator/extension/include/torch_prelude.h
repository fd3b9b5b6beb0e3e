// What is precompiled: the headers of torch that nearly every file includes, as nvcc sees them.
#include <cuda_on_host.h>

#include <ATen/AccumulateType.h>
#include <torch/all.h>
