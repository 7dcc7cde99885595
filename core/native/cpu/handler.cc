// The XLA custom call on the CPU: it picks an instruction set and shares out the tasks.

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <memory>
#include <new>
#include <string_view>

#include "tasks/buffers.h"

#ifdef SAFEGAP_X86
#include <xmmintrin.h>
#endif

namespace safegap {

// Tasks differ in cost, so each worker takes a few at a time until none is left.
struct Supply {
  long long count = 0, grain = 1;
  std::atomic<long long> next{0};
};

bool take(Supply& supply, long long& begin, long long& end) {
  begin = supply.next.fetch_add(supply.grain);
  end = std::min(begin + supply.grain, supply.count);
  return begin < end;
}

namespace {

struct InstructionSet {
  const char* name;
  Runner* runners[12];  // by `Kernel`
};

#define SAFEGAP_INSTRUCTION_SET(isa)                                                     \
  InstructionSet{#isa, {isa::run_riccati, isa::run_lyapunov, isa::run_stein, isa::run_solve, \
                        isa::run_pull_back, isa::run_game, isa::run_norm, isa::run_least_push, \
                        isa::run_least_pull, isa::run_steepest, isa::run_h2_start, isa::run_probe}}

// The widest that the processor has, unless SAFEGAP_ISA names a narrower one.
InstructionSet choose_instruction_set() {
#ifdef SAFEGAP_X86
  const char* setting = std::getenv("SAFEGAP_ISA");
  const std::string_view cap = setting ? setting : "";
  if (cap != "baseline" && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    if (cap != "avx2" && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl"))
      return SAFEGAP_INSTRUCTION_SET(avx512);
    return SAFEGAP_INSTRUCTION_SET(avx2);
  }
#endif
  return SAFEGAP_INSTRUCTION_SET(baseline);
}

const InstructionSet& instruction_set() {
  static const InstructionSet chosen = choose_instruction_set();
  return chosen;
}

// Powers of a stable matrix underflow, and subnormal numbers are slow. Setting the mode here also
// makes a result independent of the thread that computed it.
struct FlushSubnormals {
#ifdef SAFEGAP_X86
  const unsigned saved = _mm_getcsr();
  FlushSubnormals() { _mm_setcsr(saved | 0x8040); }
  ~FlushSubnormals() { _mm_setcsr(saved); }
#endif
};

struct Work {
  Job job{};
  Supply supply;

  ffi::Error drain() {
    [[maybe_unused]] FlushSubnormals flush;
    ffi::Error outcome = ffi::Error::Success();
    try {
      instruction_set().runners[static_cast<int>(job.kernel)](job, supply);
    } catch (const std::bad_alloc&) {
      outcome = ffi::Error(ffi::ErrorCode::kResourceExhausted, "safegap: out of memory");
    }
    empty_pool();
    return outcome;
  }
};

// Enough tasks to be worth waking a thread for, in whole vectors of any width where tasks use lanes.
long long grain(const Job& job) {
  constexpr long long kWidest = 16, kWorthWaking = 1024;
  const long long n = job.in[0].rows;
  if (n > kLargestInLanes || job.kernel == Kernel::kSteepest) return 1;
  const bool searches = job.kernel >= Kernel::kGame;  // or takes as long
  return kWidest * std::clamp<long long>(kWorthWaking / (n * n * n * (searches ? 8 : 1)), 1, 16);
}

ffi::Future dispatch(ffi::ThreadPool pool, int32_t kernel, bool discrete, bool full, bool least,
                     ffi::RemainingArgs args, ffi::RemainingRets rets) {
  auto work = std::make_shared<Work>();
  work->job.discrete = discrete, work->job.full = full, work->job.least = least;
  const ffi::Error error = describe(kernel, args, rets, rets.size(), work->job, work->supply.count);
  if (error.success()) work->supply.grain = grain(work->job);
  const int64_t pieces = (work->supply.count + work->supply.grain - 1) / work->supply.grain;
  const int64_t workers = std::max<int64_t>(1, std::min(pool.num_threads(), pieces));

  ffi::CountDownPromise done(workers);
  ffi::Future future(done);
  for (int64_t i = 1; i < workers; ++i)
    pool.Schedule([work, done]() mutable { done.CountDown(work->drain()); });
  done.CountDown(pieces ? work->drain() : error);
  return future;
}

}  // namespace
}  // namespace safegap

#pragma GCC visibility push(default)

XLA_FFI_DEFINE_HANDLER_SYMBOL(safegap_kernel, safegap::dispatch,
                              xla::ffi::Ffi::Bind()
                                  .Ctx<xla::ffi::ThreadPool>()
                                  .Attr<int32_t>("kernel")
                                  .Attr<bool>("discrete")
                                  .Attr<bool>("full")
                                  .Attr<bool>("least")
                                  .RemainingArgs()
                                  .RemainingRets());

extern "C" const char* safegap_instruction_set() { return safegap::instruction_set().name; }

#pragma GCC visibility pop
