// Memory for matrices of run-time size. A solve makes and drops thousands of a few sizes, so each
// thread keeps what it drops, on one list for each size.

#include <cstdlib>
#include <new>

#include "job.h"

namespace safegap {
namespace {

constexpr unsigned long kCacheLine = 64;

// AddressSanitizer sees an overrun or a use after release only in memory that it handed out.
#if defined(__SANITIZE_ADDRESS__)
constexpr bool kKeep = false;
#else
constexpr bool kKeep = true;
#endif

struct Block {
  Block* next;
};
thread_local Block* lists[64];

int size_class(unsigned long bytes) { return 64 - __builtin_clzl((bytes - 1) | (kCacheLine - 1)); }

}  // namespace

void* acquire(unsigned long bytes) {
  const int k = size_class(bytes);
  if (Block* block = lists[k]) {
    lists[k] = block->next;
    return block;
  }
  void* block;
  if (posix_memalign(&block, kCacheLine, kKeep ? 1UL << k : bytes)) throw std::bad_alloc();
  return block;
}

void release(void* block, unsigned long bytes) {
  if (!kKeep) return std::free(block);
  Block*& list = lists[size_class(bytes)];
  list = new (block) Block{list};
}

void empty_pool() {
  for (Block*& list : lists)
    while (Block* block = list) list = block->next, std::free(block);
}

}  // namespace safegap
