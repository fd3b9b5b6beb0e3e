// What is precompiled: the headers of torch that nearly every file includes, as nvcc sees them.
#include "device_code.h"

#include <ATen/AccumulateType.h>
#include <torch/all.h>
