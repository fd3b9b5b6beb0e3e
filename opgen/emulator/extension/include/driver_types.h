// Stands in for CUDA's header of this name. The numbers are CUDA's.
#pragma once
#include "opgen_launch.h"

#define CUDART_VERSION CUDA_VERSION
#define CUDARTAPI
#define CUDART_CB

enum cudaError {
  cudaSuccess, cudaErrorInvalidValue, cudaErrorMemoryAllocation, cudaErrorInitializationError,
  cudaErrorCudartUnloading, cudaErrorInvalidConfiguration = 9, cudaErrorInvalidDeviceFunction = 98,
  cudaErrorNoDevice = 100, cudaErrorInvalidDevice, cudaErrorNoKernelImageForDevice = 209,
  cudaErrorNotReady = 600, cudaErrorIllegalAddress = 700, cudaErrorLaunchOutOfResources,
  cudaErrorPeerAccessAlreadyEnabled = 704, cudaErrorAssert = 710, cudaErrorLaunchFailure = 719,
  cudaErrorCooperativeLaunchTooLarge, cudaErrorNotSupported = 801, cudaErrorUnknown = 999,
};
using cudaError_t = cudaError;
using cudaEvent_t = CUevent;

enum cudaMemcpyKind {
  cudaMemcpyHostToHost, cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice, cudaMemcpyDefault,
};
enum cudaMemoryType { cudaMemoryTypeUnregistered, cudaMemoryTypeHost, cudaMemoryTypeDevice, cudaMemoryTypeManaged };
struct cudaPointerAttributes { cudaMemoryType type; int device; void *devicePointer, *hostPointer; };
struct cudaIpcMemHandle_t { char reserved[64]; };

enum cudaStreamCaptureStatus { cudaStreamCaptureStatusNone, cudaStreamCaptureStatusActive, cudaStreamCaptureStatusInvalidated };
enum cudaStreamCaptureMode { cudaStreamCaptureModeGlobal, cudaStreamCaptureModeThreadLocal, cudaStreamCaptureModeRelaxed };
enum cudaRoundMode { cudaRoundNearest, cudaRoundZero, cudaRoundPosInf, cudaRoundMinInf };

#define cudaStreamDefault 0
#define cudaStreamNonBlocking 1
#define cudaStreamLegacy cudaStream_t(nullptr)
#define cudaStreamPerThread cudaStream_t(2)
#define cudaEventDefault 0
#define cudaEventBlockingSync 1
#define cudaEventDisableTiming 2
#define cudaHostAllocDefault 0
#define cudaHostAllocPortable 1
#define cudaHostAllocMapped 2
#define cudaHostRegisterDefault 0
#define cudaHostRegisterPortable 1
#define cudaHostRegisterMapped 2
#define cudaMemAttachGlobal 1
#define cudaIpcMemLazyEnablePeerAccess 1

enum cudaFuncAttribute {
  cudaFuncAttributeMaxDynamicSharedMemorySize = 8, cudaFuncAttributePreferredSharedMemoryCarveout,
  cudaFuncAttributeNonPortableClusterSizeAllowed = 14,
};
enum cudaFuncCache { cudaFuncCachePreferNone, cudaFuncCachePreferShared, cudaFuncCachePreferL1, cudaFuncCachePreferEqual };
enum cudaSharedMemConfig { cudaSharedMemBankSizeDefault, cudaSharedMemBankSizeFourByte, cudaSharedMemBankSizeEightByte };
enum cudaSharedCarveout { cudaSharedmemCarveoutDefault = -1, cudaSharedmemCarveoutMaxL1, cudaSharedmemCarveoutMaxShared = 100 };
struct cudaFuncAttributes {
  size_t sharedSizeBytes, constSizeBytes, localSizeBytes;
  int maxThreadsPerBlock, numRegs, ptxVersion, binaryVersion, maxDynamicSharedSizeBytes;
};

enum cudaLaunchAttributeID {
  cudaLaunchAttributeCooperative = 2, cudaLaunchAttributeClusterDimension = 4,
  cudaLaunchAttributeProgrammaticStreamSerialization = 6, cudaLaunchAttributePriority = 8,
};
union cudaLaunchAttributeValue { int cooperative, programmaticStreamSerializationAllowed, priority; uint3 clusterDim; };
struct cudaLaunchAttribute { cudaLaunchAttributeID id; cudaLaunchAttributeValue val; };
struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
  cudaLaunchAttribute* attrs;
  unsigned numAttrs;
};

// Each attribute's name, its number, and the property that has its value.
#define OPGEN_DEVICE_ATTRIBUTES(each)                                                                  \
  each(MaxThreadsPerBlock, 1, maxThreadsPerBlock) each(MaxBlockDimX, 2, maxThreadsDim[0])              \
  each(MaxBlockDimY, 3, maxThreadsDim[1]) each(MaxBlockDimZ, 4, maxThreadsDim[2])                      \
  each(MaxGridDimX, 5, maxGridSize[0]) each(MaxGridDimY, 6, maxGridSize[1])                            \
  each(MaxGridDimZ, 7, maxGridSize[2]) each(MaxSharedMemoryPerBlock, 8, sharedMemPerBlock)             \
  each(TotalConstantMemory, 9, totalConstMem) each(WarpSize, 10, warpSize)                             \
  each(MaxRegistersPerBlock, 12, regsPerBlock) each(ClockRate, 13, clockRate)                          \
  each(MultiProcessorCount, 16, multiProcessorCount) each(L2CacheSize, 38, l2CacheSize)                \
  each(MaxThreadsPerMultiProcessor, 39, maxThreadsPerMultiProcessor)                                   \
  each(ComputeCapabilityMajor, 75, major) each(ComputeCapabilityMinor, 76, minor)                      \
  each(MaxSharedMemoryPerMultiprocessor, 81, sharedMemPerMultiprocessor)                               \
  each(MaxRegistersPerMultiprocessor, 82, regsPerMultiprocessor)                                       \
  each(CooperativeLaunch, 95, cooperativeLaunch)                                                       \
  each(MaxSharedMemoryPerBlockOptin, 97, sharedMemPerBlockOptin)                                       \
  each(MaxBlocksPerMultiprocessor, 106, maxBlocksPerMultiProcessor)
#define OPGEN_ATTRIBUTE_NAME(name, number, property) cudaDevAttr##name = number,
enum cudaDeviceAttr { OPGEN_DEVICE_ATTRIBUTES(OPGEN_ATTRIBUTE_NAME) };

struct cudaDeviceProp {
  char name[256];
  int major, minor, multiProcessorCount, maxThreadsPerMultiProcessor;
  size_t sharedMemPerBlockOptin, totalGlobalMem;
  int l2CacheSize;
  // The rest is the same on every GPU that the device can claim to be, or follows from the above.
  size_t sharedMemPerBlock = 48 << 10, reservedSharedMemPerBlock = major < 8 ? 0 : 1 << 10;
  size_t sharedMemPerMultiprocessor = sharedMemPerBlockOptin + reservedSharedMemPerBlock, totalConstMem = 64 << 10;
  int warpSize = 32, maxThreadsPerBlock = 1024, maxThreadsDim[3] = {1024, 1024, 64};
  int maxGridSize[3] = {INT_MAX, 65535, 65535}, regsPerBlock = 64 << 10, regsPerMultiprocessor = 64 << 10;
  int maxBlocksPerMultiProcessor = 16, cooperativeLaunch = 1, unifiedAddressing = 1, clockRate = 1500000;
};

enum cudaDataType_t {
  CUDA_R_32F, CUDA_R_64F, CUDA_R_16F, CUDA_R_8I, CUDA_C_32F, CUDA_C_64F, CUDA_C_16F, CUDA_C_8I, CUDA_R_8U,
  CUDA_R_32I = 10, CUDA_R_16BF = 14, CUDA_R_64I = 24, CUDA_R_8F_E4M3 = 28, CUDA_R_8F_E5M2,
};
using cudaDataType = cudaDataType_t;
