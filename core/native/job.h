// What the XLA handler hands to the solvers. Plain data: this header is compiled for every
// instruction set, and the linker would keep an arbitrary copy of any inline function in it.
#pragma once

namespace safegap {

// In the order of `Kernel` in native.py. portable.py says what each one computes.
// Those after kNorm are for the CPU alone.
enum class Kernel {
  kRiccati, kLyapunov, kStein, kSolve, kPullBack, kGame, kNorm,
  kLeastPush, kLeastPull, kSteepest, kH2Start, kProbe,
};

// A stack of row-major matrices. One that all tasks share has stride 0.
struct Stack {
  void* data;
  long long stride;
  int rows, cols;
};

constexpr int kMostStacks = 14;
// Beyond this many states a vector of tasks overflows the cache, and one task fills the vectors.
constexpr int kLargestInLanes = 24;
// The samples in a task of kSteepest: whole tiles at every width, which stay in the first cache.
constexpr int kStrip = 192;

struct Job {
  Kernel kernel;
  bool single;       // the floats are float32
  bool discrete;
  bool full, least;  // of a game
  int inputs;
  Stack in[kMostStacks], out[kMostStacks];  // a result that is not wanted has no rows
};

// The tasks of a job, which its workers share out among themselves.
struct Supply;
// Take some more tasks, or return false when there are none.
bool take(Supply& supply, long long& begin, long long& end);

// Give back the calling thread's memory for matrices.
void empty_pool();

using Runner = void(const Job& job, Supply& supply);
using CarefulRunner = void(const Job& job, long long task);

#define SAFEGAP_DECLARE(isa)                                                              \
  namespace isa {                                                                         \
  Runner run_riccati, run_lyapunov, run_stein, run_solve, run_pull_back, run_game, run_norm; \
  Runner run_least_push, run_least_pull, run_steepest, run_h2_start, run_probe;           \
  CarefulRunner careful_riccati, careful_lyapunov, careful_game, careful_norm;            \
  }
SAFEGAP_DECLARE(baseline)
SAFEGAP_DECLARE(avx2)
SAFEGAP_DECLARE(avx512)
#undef SAFEGAP_DECLARE

}  // namespace safegap
