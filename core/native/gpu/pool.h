// A team's memory for matrices: shared memory while that lasts, then its arena in global memory.
// What it drops is kept on one list for each size. Every member calls these, as loops.h says.
#pragma once

#include "gpu/launch.h"

namespace safegap {

extern __shared__ __align__(16) char near_memory[];

namespace {

constexpr int kSizeClasses = 64;

struct Block {
  Block* next;
};

struct Pool {
  Block* lists[kSizeClasses];
  char* arena;
  int near_left, arena_left;
};
__shared__ Pool pool;

// Four sizes to an octave, from 64 bytes up. `bytes` is rounded up to its class.
inline int size_class(int& bytes) {
  const int last = bytes < 64 ? 63 : bytes - 1, shift = 29 - __builtin_clz(last), quarters = (last >> shift) + 1;
  bytes = quarters << shift;
  return 4 * (shift - 4) + quarters - 4;
}

inline void empty_pool(const Launch& launch) {
  __syncwarp();
  for (int k = threadIdx.x; k < kSizeClasses; k += kBlockThreads) pool.lists[k] = nullptr;
  pool.arena = launch.arenas + static_cast<long long>(blockIdx.x) * launch.arena_bytes;
  pool.near_left = launch.near_bytes, pool.arena_left = launch.arena_bytes;
}

}  // namespace

__attribute__((noinline)) void* acquire(unsigned long wanted) {
  int bytes = static_cast<int>(wanted);
  Block*& list = pool.lists[size_class(bytes)];
  __syncwarp();
  Block *const block = list, *const next = block ? block->next : nullptr;
  const int near_left = pool.near_left - bytes, arena_left = pool.arena_left - bytes;
  __syncwarp();
  if (block) return list = next, block;
  if (near_left >= 0) return near_memory + (pool.near_left = near_left);
  if (arena_left < 0) __trap();  // an arena is larger than the deepest call needs
  return pool.arena + (pool.arena_left = arena_left);
}

__attribute__((noinline)) void release(void* memory, unsigned long held) {
  int bytes = static_cast<int>(held);
  Block*& list = pool.lists[size_class(bytes)];
  __syncwarp();
  if (threadIdx.x == 0) static_cast<Block*>(memory)->next = list, list = static_cast<Block*>(memory);
}

}  // namespace safegap
