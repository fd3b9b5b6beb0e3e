// Stands in for CUDA's header of this name. It has the driver's types, and none of its functions.
#pragma once
#include <stdint.h>
#include <stdlib.h>

#define CUDA_VERSION 12090

enum CUresult { CUDA_SUCCESS };
using CUdevice = int;
using CUdeviceptr = unsigned long long;
using CUcontext = struct CUctx_st*;
using CUstream = struct CUstream_st*;
using CUevent = struct CUevent_st*;
