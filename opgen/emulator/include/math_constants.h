// Stands in for CUDA's header of this name, with the constants that kernels commonly use.
#pragma once

#define CUDART_INF __builtin_inf()
#define CUDART_INF_F __builtin_inff()
#define CUDART_NAN __builtin_nan("")
#define CUDART_NAN_F __builtin_nanf("")
#define CUDART_MAX_NORMAL_F __FLT_MAX__
#define CUDART_PI 3.141592653589793
#define CUDART_PI_F 3.141592654f
#define CUDART_L2E 1.4426950408889634
#define CUDART_L2E_F 1.442695041f
#define CUDART_LN2 0.6931471805599453
#define CUDART_LN2_F 0.6931471806f
#define CUDART_SQRT_TWO 1.4142135623730951
#define CUDART_SQRT_TWO_F 1.414213562f
#define CUDART_SQRT_HALF 0.7071067811865476
#define CUDART_SQRT_HALF_F 0.707106781f
