// Stands in for cuRAND's generators in a kernel. The numbers are not those of a GPU.
#pragma once
#include "cuda_runtime.h"

// A number is a hash of the seed, the subsequence and its own position, so a jump costs nothing.
struct curandState { unsigned long long key, position; };
using curandState_t = curandState;
using curandStateXORWOW_t = curandState;
using curandStateXORWOW = curandState;
struct curandStatePhilox4_32_10 : curandState {};
using curandStatePhilox4_32_10_t = curandStatePhilox4_32_10;

namespace opgen_host {
inline Word mixed(Word x) {
  for (int round = 0; round < 3; ++round) x = (x ^ x >> 32) * 0xd6e8feb86659fd93 + 1;
  return x;
}
}  // namespace opgen_host

inline void curand_init(unsigned long long seed, unsigned long long subsequence, unsigned long long offset, curandState* state) {
  *state = {opgen_host::mixed(opgen_host::mixed(seed) + subsequence), offset};
}
inline void skipahead(unsigned long long count, curandState* state) { state->position += count; }
inline unsigned curand(curandState* state) { return opgen_host::mixed(state->key + state->position++) >> 32; }

// As in cuRAND, it may be 1 and is never 0.
inline double curand_uniform_double(curandState* state) { return (curand(state) + 1.0) * 0x1p-32; }
inline double curand_normal_double(curandState* state) { return normcdfinv((curand(state) + 0.5) * 0x1p-32); }
inline float curand_uniform(curandState* state) { return curand_uniform_double(state); }
inline float curand_normal(curandState* state) { return curand_normal_double(state); }

#define OPGEN_DRAW_FOUR(name, Four) inline Four name##4(curandState* state) { return {name(state), name(state), name(state), name(state)}; }
OPGEN_DRAW_FOUR(curand, uint4) OPGEN_DRAW_FOUR(curand_uniform, float4) OPGEN_DRAW_FOUR(curand_normal, float4)
inline float2 curand_normal2(curandState* state) { return {curand_normal(state), curand_normal(state)}; }
inline double2 curand_uniform2_double(curandState* state) { return {curand_uniform_double(state), curand_uniform_double(state)}; }
