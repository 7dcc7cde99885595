// The one argument of a GPU's kernel.
#pragma once

#include "job.h"

namespace safegap {

// A block is one warp.
constexpr int kBlockThreads = 32;

struct Launch {
  Job job;
  long long tasks;
  char* arenas;     // one for each block, in global memory
  int arena_bytes;  // of each
  int near_bytes;   // of dynamic shared memory, which a team uses first
};

}  // namespace safegap
