// What CUDA's compiler gives a kernel, for the host's. driver.cc runs the threads.
#pragma once

#define __global__ __attribute__((visibility("default")))
#define __launch_bounds__(threads)
#define __grid_constant__
#define __shared__
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __trap __builtin_trap

struct Index {
  unsigned x;
};
extern Index threadIdx, blockIdx, gridDim;

void __syncwarp();
unsigned __shfl_sync(unsigned threads, unsigned word, int source);
unsigned __ballot_sync(unsigned threads, bool vote);
