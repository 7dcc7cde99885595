// The oracle's routines, for `extended.py` to call on a batch. One that fails returns nothing.
#include <map>
#include <string>

#include "games.h"

namespace {

using Matrices = std::vector<Matrix>;
using Routine = Matrices (*)(const Matrices&, bool discrete, bool full);

Matrix scalar(Real x) { return Matrix(1, 1, x); }

// From A, B, D, Q, R.
Game open_loop(const Matrices& x, bool discrete, bool full) {
  int n = x[2].rows, p = x[2].columns;
  Matrix G = symmetric(x[1] * solve(x[4], t(x[1])));
  return {x[0], G, x[2], x[3], Matrix(n, p), Matrix(p, p), discrete, full};
}

// From A, B, D, Q, R, K, Kw.
Game closed_loop(const Matrices& x, bool discrete) {
  const Matrix &B = x[1], &R = x[4], &K = x[5], &Kw = x[6];
  return {x[0] - B * K,  Matrix(B.rows, B.rows), x[2] - B * Kw, symmetric(x[3] + t(K) * R * K),
          t(K) * R * Kw, t(Kw) * R * Kw,         discrete};
}

// The last three arguments are the guess, width and precision.
Matrices search(const Game& game, const Matrices& x) {
  auto last = x.end();
  return {scalar(game.least(last[-3](0, 0), last[-2](0, 0).high, last[-1](0, 0).high))};
}

Matrices norm_of(const Game& game, const Matrices& x) {
  return stable(game.A, game.discrete) ? search(game, x) : Matrices{scalar(INFINITY)};
}

Matrices regulator(const Matrices& x, bool discrete, bool) {
  auto found = riccati(x[0], x[1], x[2], x[3], x[4], discrete);
  if (!found) return {};
  return {found->X, found->K, cancelling(x[0] - x[1] * found->K, x[2], x[4], discrete)};
}

// With SciPy's conventions: AXAᵀ − X + Q = 0, or AX + XAᵀ = Q.
Matrices gramian(const Matrices& x, bool discrete, bool) {
  return {lyapunov(t(x[0]), Real(discrete ? 1 : -1) * x[1], discrete)};
}

Matrices least(const Matrices& x, bool discrete, bool full) {
  return search(open_loop(x, discrete, full), x);
}

// From A, B, D, Q, R, level, slack: the central controller at (1 + slack) level.
Matrices design(const Matrices& x, bool discrete, bool full) {
  const Matrix &A = x[0], &B = x[1], &D = x[2], &R = x[4];
  Game game = open_loop(x, discrete, full);
  Real gamma = x[5](0, 0) * (x[6](0, 0) + 1);
  auto found = game.at(gamma);
  if (!found) return {};
  Matrix X = *found, pull = t(B) * X, G = game.G - (Real(1) / (gamma * gamma)) * D * t(D);
  if (!discrete) return {scalar(gamma), X, solve(R, pull)};
  if (full) return {scalar(gamma), X, solve(R + pull * B, pull * A)};
  return {scalar(gamma), X, solve(R, pull * solve(eye(A.rows) + G * X, A))};
}

// From A, B, C, D.
Matrices norm(const Matrices& x, bool discrete, bool) {
  const Matrix &C = x[2], &D = x[3];
  Matrix none(C.columns, C.columns);
  return norm_of({x[0], none, x[1], t(C) * C, t(C) * D, t(D) * D, discrete}, x);
}

Matrices loop_norm(const Matrices& x, bool discrete, bool) {
  return norm_of(closed_loop(x, discrete), x);
}

Matrices achieves(const Matrices& x, bool discrete, bool) {
  Game game = closed_loop(x, discrete);
  return {scalar(stable(game.A, discrete) && game.at(x[7](0, 0)))};
}

const std::map<std::string, Routine> ROUTINES = {
    {"regulator", regulator}, {"gramian", gramian},     {"least", least},      {"design", design},
    {"norm", norm},           {"loop_norm", loop_norm}, {"achieves", achieves}};

}  // namespace

// A row of `inputs` holds a task's matrices one after another, and so does a row of `outputs`.
extern "C" void run(const char* name, int discrete, int full, int tasks, int count,
                    const int* shapes, const Real* inputs, int width, Real* outputs) {
  Routine routine = ROUTINES.at(name);
  for (int task = 0; task < tasks; task++) {
    Matrices arguments;
    for (int i = 0; i < count; i++) {
      arguments.emplace_back(shapes[2 * i], shapes[2 * i + 1]);
      for (Real& x : arguments.back().entries) x = *inputs++;
    }
    Real* row = outputs + task * width;
    for (const Matrix& result : routine(arguments, discrete, full))
      for (Real x : result.entries) *row++ = x;
  }
}
