"""The headers of CUDA and of a GPU build of torch, each as the stand-in that has its contents."""

from pathlib import Path

from opgen.runtime.cuda.cache import cached_folder

INCLUDE = Path(__file__).with_name("include")

_STAND_INS = {
    "cuda_runtime.h": """
        builtin_types.h cuda_device_runtime_api.h cuda_profiler_api.h cuda_runtime_api.h
        cudaTypedefs.h device_atomic_functions.h device_functions.h device_launch_parameters.h
        driver_functions.h host_defines.h library_types.h math_functions.h sm_20_atomic_functions.h
        sm_30_intrinsics.h sm_32_intrinsics.h sm_60_atomic_functions.h sm_61_intrinsics.h
        vector_functions.h vector_types.h mma.h cuda_pipeline.h cuda_pipeline_primitives.h
    """,
    "cuda_libraries.h": "cublas.h cublas_api.h cublas_v2.h cublasLt.h cusparse.h",
    "curand_kernel.h": "curand.h curand_philox4x32_x.h curand_normal.h curand_uniform.h",
    "cuda_std.h": """
        cuda/functional cuda/std/algorithm cuda/std/array cuda/std/bit cuda/std/cassert
        cuda/std/cfloat cuda/std/climits cuda/std/cmath cuda/std/cstddef cuda/std/cstdint
        cuda/std/functional cuda/std/limits cuda/std/optional cuda/std/tuple cuda/std/type_traits
        cuda/std/utility
    """,
    "cub_device.h": """
        cub/cub.cuh cub/config.cuh cub/version.cuh
        cub/util_{allocator,arch,namespace,ptx,type}.cuh cub/thread/thread_operators.cuh
        cub/block/block_{exchange,load,merge_sort,radix_sort,raking_layout,reduce,scan,store}.cuh
        cub/warp/warp_{exchange,load,merge_sort,reduce,scan,store}.cuh
        cub/device/device_{radix_sort,reduce,run_length_encode,scan,select}.cuh
        cub/device/device_segmented_{radix_sort,reduce}.cuh
    """,
    "thrust_algorithms.h": """
        thrust/{binary_search,copy,count,device_ptr,execution_policy,extrema,fill,functional}.h
        thrust/{gather,pair,reduce,scan,sequence,sort,swap,transform,tuple,unique}.h
        thrust/{adjacent_difference,device_vector,host_vector}.h
        thrust/system/cuda/execution_policy.h
    """,
    "torch_cuda.h": """
        c10/cuda/CUDA{CachingAllocator,DeviceAssertion,DeviceAssertionHost,Event,Exception}.h
        c10/cuda/CUDA{Functions,GraphsC10Utils,Guard,Macros,MiscFunctions,Stream}.h
        ATen/cuda/{ATenCUDAGeneral,CUDABlas,CUDAContext,CUDAContextLight,CUDAEvent,Exceptions}.h
        ATen/cuda/{CUDADataType,CUDAGraph,ThrustAllocator}.h
    """,
    "torch_random.h": """
        ATen/cuda/{CUDAGeneratorImpl.h,CUDAGraphsUtils.cuh,PhiloxCudaState.h,PhiloxUtils.cuh}
        ATen/cuda/detail/{PhiloxCudaStateRaw,UnpackRaw}.cuh
    """,
    "ATen/cuda/Atomic.cuh": "THC/THCAtomics.cuh",
    "ATen/cuda/DeviceUtils.cuh": "THC/THCDeviceUtils.cuh",
}


def forwarding_folder() -> Path:
    """A folder in which each of those headers is one line that includes its stand-in."""
    targets = {
        name: target
        for target, patterns in _STAND_INS.items()
        for pattern in patterns.split()
        for name in _expanded(pattern)
    }

    def fill(folder: Path) -> None:
        for name, target in targets.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(f"#include <{target}>\n")

    return cached_folder([repr(targets)], ".headers", fill)


def _expanded(pattern: str) -> list[str]:
    start, _, rest = pattern.partition("{")
    choices, _, end = rest.partition("}")
    return [start + choice + end for choice in choices.split(",")]
