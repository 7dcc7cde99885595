// The kernels, for one vector of tasks each. portable.py documents their arguments and results.

#include "riccati.h"

namespace safegap::SAFEGAP_ISA {
namespace {

template <class V, class N, class M> void dare(const Group<V>& group, Arena<V> arena, N n, M m) {
  const auto A = group.load(arena, 0, n, n);
  const auto B = group.load(arena, 1, n, m);
  const auto Q = group.load(arena, 2, n, n);
  const auto R = group.load(arena, 3, m, m);
  const bool cross = group.job.inputs == 5;
  const auto S = cross ? group.load(arena, 4, n, m) : B;
  const V asymmetry = symmetrize(Q) + symmetrize(R);

  const auto X = arena.copy(Q);
  {
    Arena<V> local = arena;
    const auto start = local.copy(A), G = local.matrix(n, n);
    const Factors weight(local, local.copy(R));
    multiply_symmetric(G, B, weight.solved(local, B.t()));
    if (cross) {
      const auto feedback = weight.solved(local, S.t());
      multiply<kSubtract>(start, B, feedback);
      multiply_symmetric<kSubtract>(X, S, feedback);
    }
    double_up(local, start, G, X, false, false);
  }
  const auto K = arena.matrix(m, n);
  const auto F = arena.matrix(n, n);
  const auto residual = close_loop(arena, A, B, Q, R, cross ? &S : nullptr, X, K, F);
  const V measures[] = {residual.relative, residual.scaled, amplification(arena, F), asymmetry};
  group.store(0, X.data);
  group.store(1, K.data);
  group.store(2, measures);
}

// I − μ DᵀXD. Sets `reach` to the entrywise 1-norm of DᵀXD.
template <class V, class Square, class Tall>
auto margin(Arena<V>& arena, Square X, Tall D, V mu, V& reach) {
  const auto M = arena.matrix(D.cols, D.cols);
  Arena<V> local = arena;
  multiply_symmetric(M, D.t(), product(local, X, D));
  reach = absolute_sum(M);
  EACH(M, M(i, j) = splat<V>(i == j) - mu * M(i, j));
  return M;
}

template <class V, class N, class P> void probe(const Group<V>& group, Arena<V> arena, N n, P p) {
  const auto A = group.load(arena, 0, n, n), G = group.load(arena, 1, n, n),
             X = group.load(arena, 2, n, n);
  const auto D = group.load(arena, 3, n, p);
  const V* scalars = group.load(arena, 4).data;
  const V mu = scalars[0], margin_mu = scalars[1];
  {
    Arena<V> local = arena;
    const auto spread = local.matrix(n, n);
    multiply_symmetric(spread, D, D.t());
    EACH(G, G(i, j) -= mu * spread(i, j));
    symmetrize(G), symmetrize(X);
  }
  const Doubled<V> doubled = double_up(arena, A, G, X, group.job.option, true);
  if (group.job.inputs == 7) {
    const auto base = group.load(arena, 6, n, n);
    EACH(X, X(i, j) += base(i, j));
  }
  const Mask<V> solved = doubled.converged & semidefinite(arena, X);
  V reach;
  const auto M = margin(arena, X, D, margin_mu, reach);
  const Mask<V> feasible = solved & positive(arena, M, V{});

  const auto inverse = arena.matrix(p, p), square = arena.matrix(p, p);
  EACH(inverse, inverse(i, j) = splat<V>(i == j));
  Factors(arena, M).solve(inverse);
  multiply_symmetric(square, inverse, inverse);
  const V sum = trace(inverse);
  const V measures[] = {flag<V>(solved), flag<V>(feasible),
                        inner(square, inverse) / squared_norm(square), trace(square) / (sum * sum),
                        doubled.steps, doubled.first_trace, doubled.second_trace, reach};
  group.store(0, X.data, feasible);
  group.store(1, measures);
}

template <class V, class N, class M, class Both>
void certify(const Group<V>& group, Arena<V> arena, N n, M m, M p, Both both) {
  const auto A = group.load(arena, 0, n, n);
  const auto B = group.load(arena, 1, n, m), D = group.load(arena, 2, n, p);
  const auto Q = group.load(arena, 3, n, n);
  const auto R = group.load(arena, 4, m, m);
  const auto X = group.load(arena, 5, n, n);
  const V mu = group.load(arena, 6)(0, 0), root = sqrt(mu);
  const V asymmetry = symmetrize(Q) + symmetrize(R);
  const Mask<V> costs = semidefinite(arena, Q) & positive(arena, R, V{});
  V reach;
  const auto slack = margin(arena, X, D, mu, reach);
  const Mask<V> definite = semidefinite(arena, X) & positive(arena, slack, V{});

  const auto inputs = arena.matrix(n, both);
  const auto weight = arena.matrix(both, both);
  EACH(inputs, inputs(i, j) = j < m ? B(i, j) : root * D(i, j - m));
  EACH(weight, weight(i, j) = i < m && j < m ? R(i, j) : splat<V>(i == j ? -1 : 0));
  const auto gains = arena.matrix(both, n);
  const auto F = arena.matrix(n, n);
  const auto residual = close_loop(arena, A, inputs, Q, weight, decltype(&inputs){}, X, gains, F);
  group.store(0, gains.data);
  group.store(1, F.data);

  multiply<kSubtract>(A, B, Matrix<V, M, N>{gains.data, m, n});
  const Mask<V> stable = amplification(arena, F) < splat<V>(__builtin_inf());
  const V measures[] = {residual.relative, residual.scaled, amplification(arena, A),
                        asymmetry,         flag<V>(stable), flag<V>(costs & definite)};
  group.store(2, measures);
}

template <class V, class N> void riccati(const Group<V>& group, Arena<V> arena, N n) {
  const auto A = group.load(arena, 0, n, n), G = group.load(arena, 1, n, n),
             H = group.load(arena, 2, n, n), X = arena.copy(H);
  const V converged = flag<V>(double_up(arena, A, G, H, false, false, &X).converged);
  group.store(0, X.data);
  group.store(1, &converged);
}

template <class V, class N> void stein(const Group<V>& group, Arena<V> arena, N n) {
  const auto F = group.load(arena, 0, n, n), X = group.load(arena, 1, n, n);
  const V result = sum_powers(arena, F, X);
  group.store(0, X.data);
  group.store(1, &result);
}

// The transpose of the tangent map in tangents.py. Bit i of the option asks for matrix i of ABQRS.
template <class V, class N, class M> void pull_back(const Group<V>& group, Arena<V> arena, N n, M m) {
  const auto F = group.load(arena, 0, n, n);
  const auto B = group.load(arena, 1, n, m);
  const auto weight = group.load(arena, 2, m, m);
  const auto X = group.load(arena, 3, n, n);
  const Mask<V> ok = group.load(arena, 4)(0, 0) > 0;
  const auto Lambda = group.load(arena, 5, n, n);
  const auto P = group.load(arena, 6, m, n);
  const bool given = group.job.inputs == 8;

  const auto XB = product(arena, X, B);
  symmetrize(weight);
  multiply_symmetric<kAdd>(weight, B.t(), XB);
  const Factors factors(arena, weight);
  const auto K = given ? group.load(arena, 7, m, n) : product(arena, XB.t(), F);
  if (!given) factors.solve(K);
  multiply<kSubtract>(F, B, K);
  factors.solve(P);
  const auto moved = product(arena, B, P);
  multiply<kAdd>(Lambda, moved, F.t());
  symmetrize(Lambda);
  {
    Arena<V> local = arena;
    const auto loop = local.copy(F.t());
    sum_powers(local, loop, Lambda);
  }

  const int wanted = group.job.option;
  int output = 0;
  const auto give = [&](int bit, auto result) {
    if (!(wanted >> bit & 1)) return;
    const auto kept = Arena<V>(arena).matrix(result.rows, result.cols);
    EACH(kept, kept(i, j) = ok ? result(i, j) : V{});
    group.store(output++, kept.data);
  };
  if (wanted & 0b11) {
    const auto ahead = product(arena, F, Lambda);
    EACH(ahead, ahead(i, j) = 2 * ahead(i, j) + moved(i, j));
    give(0, product(arena, X, ahead));
    const auto turned = product(arena, F, P.t());
    multiply<kSubtract>(turned, ahead, K.t());
    give(1, product(arena, X, turned));
  }
  give(2, Lambda);
  if (wanted & 0b11000) {
    const auto spent = product(arena, K, Lambda), rest = arena.copy(spent);
    EACH(rest, rest(i, j) -= P(i, j), spent(i, j) = P(i, j) - 2 * spent(i, j));
    const auto cost = product(arena, rest, K.t());
    symmetrize(cost);
    give(3, cost);
    give(4, spent.t());
  }
}

template <class V, class N, class M> void solve(const Group<V>& group, Arena<V> arena, N n, M m) {
  const auto x = group.load(arena, 1, n, m);
  const auto matrix = group.load(arena, 0, n, n);
  Factors(arena, matrix).solve(x);
  group.store(0, x.data);
}

// Calls f with fixed sizes for the smallest square problems, where loops cost as much as sums.
template <class F> void with_sizes(int n, int m, F f) {
  if (n == m && n == 4) return f(Fixed<4>{}, Fixed<4>{});
  if (n == m && n == 3) return f(Fixed<3>{}, Fixed<3>{});
  if (n == m && n == 2) return f(Fixed<2>{}, Fixed<2>{});
  f(n, m);
}

template <class V> void run_group(const Group<V>& group, Arena<V> arena) {
  const Stack* in = group.job.in;
  const int n = in[0].rows, m = in[1].cols;
  switch (group.job.kernel) {
    case Kernel::kDare:
      return with_sizes(n, m, [&](auto n, auto m) { dare(group, arena, n, m); });
    case Kernel::kProbe:
      return with_sizes(n, in[3].cols, [&](auto n, auto p) { probe(group, arena, n, p); });
    case Kernel::kCertify:
      if (n == 4 && m == 4 && in[2].cols == 4)
        return certify(group, arena, Fixed<4>{}, Fixed<4>{}, Fixed<4>{}, 8);
      return certify(group, arena, n, m, in[2].cols, m + in[2].cols);
    case Kernel::kRiccati:
      return with_sizes(n, n, [&](auto n, auto) { riccati(group, arena, n); });
    case Kernel::kStein:
      return with_sizes(n, n, [&](auto n, auto) { stein(group, arena, n); });
    case Kernel::kAmplification:
      return with_sizes(n, n, [&](auto n, auto) {
        const auto F = group.load(arena, 0, n, n);
        const V result = amplification(arena, F);
        group.store(0, &result);
      });
    case Kernel::kPullBack:
      if (n == 4 && m == 8) return pull_back(group, arena, Fixed<4>{}, Fixed<8>{});
      return with_sizes(n, m, [&](auto n, auto m) { pull_back(group, arena, n, m); });
    case Kernel::kSolve:
      return with_sizes(n, m, [&](auto n, auto m) { solve(group, arena, n, m); });
  }
}

template <class V> void run_groups(const Job& job, int64_t begin, int64_t end, void* scratch) {
  for (; begin < end; begin += kLanes<V>) {
    Group<V> group{job, {}};
    for (int lane = 0; lane < kLanes<V>; ++lane) {
      const int64_t place = begin + lane < end ? begin + lane : end - 1;
      group.task[lane] = job.chosen ? job.chosen[place] : place;
    }
    run_group(group, Arena<V>{static_cast<V*>(scratch)});
  }
}

}  // namespace

void run(const Job& job, int64_t begin, int64_t end, void* scratch) {
  if (job.is_double) run_groups<Doubles>(job, begin, end, scratch);
  else run_groups<Floats>(job, begin, end, scratch);
}

}  // namespace safegap::SAFEGAP_ISA
