// The careful tier on the CPU.

#include "cpu/moves.h"
#include "tasks/careful.h"

namespace safegap::SAFEGAP_ISA {

void careful_riccati(const Job& job, long long task) { riccati_with_care(job, {{task}, 1}); }
void careful_lyapunov(const Job& job, long long task) { lyapunov_with_care(job, {{task}, 1}); }
void careful_game(const Job& job, long long task) { game_with_care(job, {{task}, 1}); }
void careful_norm(const Job& job, long long task) { norm_with_care(job, {{task}, 1}); }

}  // namespace safegap::SAFEGAP_ISA
