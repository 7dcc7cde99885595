// A stand-in for CUDA's driver. A module's image is the path of a kernel built for the host.
//
// A warp's threads take turns, and each runs on until it must wait for the others. So a thread sees
// all that those before it did since they last met, and nothing of those after: the worst that a
// GPU may do. STAND_IN_FAULT makes a launch `crash`, `refuse`, or give `wrong` answers.

#include <dlfcn.h>
#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <string_view>

#include "device.h"
#include "gpu/launch.h"

Index threadIdx, blockIdx, gridDim;

namespace safegap {
alignas(16) char near_memory[48 * 1024];
}

// As `Record` in __init__.py.
struct Record {
  int context, reverse;  // set by a test
  int loads, launches, blocks, depth;
  double fullest;  // the largest share of an arena that was written
} record{1};

namespace {

using safegap::Launch;
constexpr int kThreads = safegap::kBlockThreads, kProcessors = 2, kResident = 3;
constexpr int kInvalidValue = 1, kOutOfMemory = 2, kInvalidImage = 200, kInvalidContext = 201, kNotFound = 500;
constexpr char kPoison = '\xff';  // a NaN in either precision

struct Module {
  void *library, *context;
  void (*kernel)(Launch);
};
thread_local void* current;
std::mutex busy;

jmp_buf scheduler, resumed[kThreads];
alignas(64) char stacks[kThreads][1 << 18];
unsigned words[kThreads];
int finished;
void (*kernel)(Launch);
const Launch* argument;

void run_thread() {
  __syncwarp();
  kernel(*argument);
  ++finished;
  _longjmp(scheduler, 1);
}

__attribute__((noinline)) void take_turn(int thread, bool first) {
  threadIdx.x = thread;
  if (_setjmp(scheduler)) return;
  if (!first) _longjmp(resumed[thread], 1);
  static ucontext_t start;
  getcontext(&start);
  start.uc_stack = {stacks[thread], 0, sizeof stacks[thread]};
  makecontext(&start, run_thread, 0);
  setcontext(&start);
}

void run_block() {
  finished = 0;
  for (bool first = true; !finished; first = false)
    for (int i = 0; i < kThreads; ++i) take_turn(record.reverse ? kThreads - 1 - i : i, first);
  if (finished != kThreads) std::abort();  // some waited for others that had left
}

bool fault(std::string_view kind) {
  const char* setting = std::getenv("STAND_IN_FAULT");
  return setting && setting == kind;
}

}  // namespace

void __syncwarp() {
  if (!_setjmp(resumed[threadIdx.x])) _longjmp(scheduler, 1);
}

unsigned __shfl_sync(unsigned, unsigned word, int source) {
  words[threadIdx.x] = word;
  __syncwarp();
  word = words[source];
  __syncwarp();
  return word;
}

unsigned __ballot_sync(unsigned, bool vote) {
  words[threadIdx.x] = vote;
  __syncwarp();
  unsigned votes = 0;
  for (int thread = 0; thread < kThreads; ++thread) votes |= words[thread] << thread;
  __syncwarp();
  return votes;
}

extern "C" {

int cuGetErrorName(int error, const char** name) {
  *name = error == kOutOfMemory ? "CUDA_ERROR_OUT_OF_MEMORY" : error == kInvalidImage ? "CUDA_ERROR_INVALID_IMAGE" : nullptr;
  return *name ? 0 : kInvalidValue;
}
int cuStreamGetCtx(void*, void** context) { return *context = reinterpret_cast<void*>(record.context), 0; }
int cuCtxPushCurrent_v2(void* context) { return __atomic_add_fetch(&record.depth, 1, __ATOMIC_RELAXED), current = context, 0; }
int cuCtxPopCurrent_v2(void** context) {
  return __atomic_sub_fetch(&record.depth, 1, __ATOMIC_RELAXED), *context = current, current = nullptr, 0;
}
int cuCtxGetDevice(int* device) { return *device = 0, current ? 0 : kInvalidContext; }
int cuDeviceGetAttribute(int* value, int attribute, int) { return *value = kProcessors, attribute == 16 ? 0 : kInvalidValue; }
int cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, void*, int, unsigned long) { return *blocks = kResident, 0; }

int cuModuleLoadData(Module** module, const char* image) {
  if (!current) return kInvalidContext;
  *module = new Module{dlopen(image, RTLD_NOW | RTLD_LOCAL), current, nullptr};
  return ++record.loads, (*module)->library ? 0 : kInvalidImage;
}

int cuModuleGetFunction(Module** function, Module* module, const char* name) {
  module->kernel = reinterpret_cast<void (*)(Launch)>(dlsym(module->library, name));
  return *function = module, module->kernel ? 0 : kNotFound;
}

int cuLaunchKernel(Module* function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y,
                   unsigned block_z, unsigned shared_bytes, void*, void** arguments, void** extra) {
  if (current != function->context) return kInvalidContext;
  if (!grid_x || grid_y * grid_z * block_y * block_z != 1 || block_x != kThreads || extra) return kInvalidValue;
  if (shared_bytes > sizeof safegap::near_memory) return kInvalidValue;
  if (fault("crash")) std::abort();
  if (fault("refuse")) return kOutOfMemory;

  const std::lock_guard lock(busy);
  const Launch launch = *static_cast<Launch*>(arguments[0]);
  kernel = function->kernel, argument = &launch, gridDim.x = grid_x;
  ++record.launches, record.blocks = grid_x;
  const auto written = [](char byte) { return byte != kPoison; };
  for (blockIdx.x = 0; blockIdx.x < grid_x; ++blockIdx.x) {
    char *const arena = launch.arenas + long(blockIdx.x) * launch.arena_bytes, *const end = arena + launch.arena_bytes;
    std::memset(arena, kPoison, launch.arena_bytes), std::memset(safegap::near_memory, kPoison, sizeof safegap::near_memory);
    run_block();
    if (std::any_of(safegap::near_memory + shared_bytes, std::end(safegap::near_memory), written)) std::abort();
    record.fullest = std::max(record.fullest, double(end - std::find_if(arena, end, written)) / launch.arena_bytes);
  }
  const safegap::Stack& first = launch.job.out[0];
  if (fault("wrong")) std::memset(static_cast<char*>(first.data) + (launch.tasks - 1) * first.stride * 8, 0, 8);
  return 0;
}

}  // extern "C"
