"""The portable back end: pure JAX, for any device. Its docstrings are the contract of both.

Operands are stacks `[tasks or 1, rows, columns]` of one float type, and there is at least one task.
Every result has all the tasks. Below, h is 1 in discrete time and 0 in continuous time. `ok` is
always `status == OK`. Where `differentiable` is False the derivative rules mask every result, so
what is called unspecified may hold anything, NaN included.

`on_cpu` is this back end's alone: it chooses the size of tiles, and allows a Schur form.
"""

from collections.abc import Sequence

from jax import Array

from safegap._control import contract
from safegap._control.hinf import game as games
from safegap._control.hinf import norm as norms
from safegap._control.kernels.tiling import plan
from safegap._control.riccati import careful, fast
from safegap._control.riccati import lyapunov as lyapunovs
from safegap._control.riccati import stein as steins
from safegap._linalg import DENSE as la


def riccati(
    discrete: bool,
    A: Array,
    B: Array,
    Q: Array,
    R: Array,
    S: Array | None = None,
    *,
    on_cpu: bool = True,
) -> contract.Riccati:
    """Solve the DARE or the CARE, for the symmetric parts of Q and R.

    Returns:
        X `[n, n]`: the stabilizing solution, exactly symmetric.
        K `[m, n]`: `(R + hBᵀXB)⁻¹(BᵀX(I + h(A − I)) + Sᵀ)`.
        Phi `[n, n]`: the closed loop `(A − hI) − BK`, formed in that order.
        residual: the entrywise 1-norm of the residual over that of its terms, or 0 for 0/0.
        status: the first that holds of NOT_FINITE; NOT_SYMMETRIC, if the relative asymmetries
            `‖M − Mᵀ‖₁/2‖M‖₁` of Q and R sum to over `Precision.asymmetry`; OK; UNSTABILIZABLE;
            MARGINAL; NO_SOLUTION; INACCURATE. Unless OK, the four results above are NaN.
        differentiable: ok, and Phi's Lyapunov operator is well enough conditioned that `stein`
            and `pull_back` keep the promise on derivatives.
    """
    stacks = [A, B, Q, R] + ([] if S is None else [S])
    tiling = plan(stacks, on_cpu)
    easy = tiling.each_tile(lambda la, *x: fast.solve(la, discrete, *x), stacks)
    return tiling.hard_tiles(lambda la, *x: careful.solve(la, discrete, *x), stacks, ~easy.ok, easy)


def lyapunov(discrete: bool, F: Array, C: Array, *, on_cpu: bool = True) -> contract.Lyapunov:
    """Solve `X = FᵀXF + C`, or `FᵀX + XF + C = 0`. F may be unstable, and C asymmetric or zero.

    The derivative rule calls this too, with F or Fᵀ and any tangent as C.

    Returns:
        X `[n, n]`: exactly symmetric if C's relative asymmetry is at most 100 eps. NaN unless OK.
        status: NOT_FINITE, SINGULAR, NEEDS_CPU (unstable F on an accelerator), INACCURATE or OK.
        differentiable: the same as ok.
    """
    tiling = plan([F, C], on_cpu)
    easy = tiling.each_tile(lambda la, *x: lyapunovs.fast(la, discrete, *x), [F, C])
    if on_cpu:  # the Schur form is LAPACK's
        tiling = tiling._replace(layout=la)
    return tiling.hard_tiles(
        lambda la, *x: lyapunovs.careful(la, discrete, on_cpu, *x), [F, C], ~easy.ok, easy
    )


def stein(discrete: bool, Phi: Array, C: Array, *, on_cpu: bool = True) -> Array:
    """Solve `ΦᵀX + XΦ + hΦᵀXΦ + C = 0` for a stable loop, with no check and no certificate.

    C need not be symmetric, and X is linear in it. Φ comes in the user's units, so it is balanced
    here, and it may be as near the boundary as the worst-case loop at the least γ.
    """
    return plan([Phi, C], on_cpu).each_tile(lambda la, *x: steins.solve(la, discrete, *x), [Phi, C])


def solve(matrix: Array, right: Array, *, on_cpu: bool = True) -> Array:
    """Return `matrix⁻¹ right`, with pivoting. The matrix may be indefinite or asymmetric."""
    return plan([matrix, right], on_cpu).each_tile(lambda la, *x: la.solve(*x), [matrix, right])


def pull_back(
    discrete: bool,
    wanted: Sequence[int],
    B: Array,
    R: Array,
    X: Array,
    K: Array,
    Phi: Array,
    differentiable: Array,
    Xbar: Array,
    Kbar: Array,
    A: Array,
    *,
    on_cpu: bool = True,
) -> list[Array]:
    """From the cotangents of a Riccati solution's X and K, return those of its problem.

    With `F = A − BK` in discrete time and else I, `P = (sym R + hBᵀXB)⁻¹K̄`, and Λ the solution of
    `ΦΛ + ΛΦᵀ + hΦΛΦᵀ + sym(X̄ + BPFᵀ) = 0`, and with `T = 2FΛ + hBP`:

        Ā = XT    B̄ = X(FPᵀ − TKᵀ)    Q̄ = Λ    R̄ = sym((KΛ − P)Kᵀ)    S̄ = (P − 2KΛ)ᵀ

    Args:
        wanted: Which of A, B, Q, R, S, as ascending indices from 0. One result for each.
        A, B, R: As given to `riccati`. R may be indefinite: a game has the inputs `[B, D/γ]`.
        X, K, Phi: As `riccati` returned them.
        differentiable: Bool, `[tasks or 1, 1, 1]`. Where it is False every result is exactly zero,
            whatever the other operands hold.
        Xbar, Kbar: `[n, n]`, not symmetric in general, and `[m, n]`.
    """
    F, weight = la.eye(Phi), la.symmetric(R)
    if discrete:
        F, weight = A - la.mm(B, K), weight + la.mm(B.mT, X, B)
    live = differentiable[:, 0, 0]
    P = solve(weight, Kbar, on_cpu=on_cpu)
    moved = la.mm(B, P)
    drive = la.symmetric(Xbar + la.mm(moved, F.mT))
    Lambda = la.symmetric(stein(discrete, Phi.mT, drive, on_cpu=on_cpu))
    ahead, spent = 2 * la.mm(F, Lambda) + (moved if discrete else 0), la.mm(K, Lambda)
    cotangents = (
        la.mm(X, ahead),
        la.mm(X, la.mm(F, P.mT) - la.mm(ahead, K.mT)),
        Lambda,
        la.symmetric(la.mm(spent - P, K.mT)),
        (P - 2 * spent).mT,
    )
    return [la.where(live, cotangents[index], 0) for index in wanted]


def game(
    discrete: bool,
    full: bool,
    least: bool,
    A: Array,
    B: Array,
    D: Array,
    Q: Array,
    R: Array,
    level: Array,
    *,
    on_cpu: bool = True,
) -> contract.Game:
    """Solve the H∞ game. `level` is `[tasks or 1, 1, 1]`: the slack if `least`, and else γ.

    With full information in discrete time, the *inner* game is the state-feedback game
    `(A(I − BL), AB, D, (I − BL)ᵀQ(I − BL) + LᵀRL, W)`, where `W = R + BᵀQB` and `L = W⁻¹BᵀQ`.
    From its solution Y and gain K₁ follow `K = (K₁ + L)A`, `Kw = (K₁ + L)D` and
    `X = Q + Aᵀ(Y + YD(γ²I − DᵀYD)⁻¹DᵀY)A`. Otherwise the inner game is the game itself.

    Returns:
        gamma: the given γ, or `(1 + slack) · least`. NaN unless OK or NEEDS_SLACK.
        gamma_lower: a level that no controller can beat. If `least`, it is within the tolerance of
            the least γ when OK or NEEDS_SLACK, whatever the slack. At a given γ it is any proven
            bound, perhaps 0, and at least γ when INFEASIBLE. It is kept when INACCURATE (0 if
            nothing was proven), and NaN under every other status.
        X `[n, n]`, K `[m, n]`: at gamma, with X exactly symmetric. NaN unless OK.
        Kw `[m, p]`: NaN unless OK, and zero in continuous time. Unspecified unless `full`.
        status: the first that holds of NOT_FINITE (a level may be infinite, which gives LQR, but
            not NaN); NOT_SYMMETRIC; NOT_DEFINITE; the status of LQR on the inner game;
            INFEASIBLE (`γ ≤ 0`, or γ at most gamma_lower, as with a negative slack); NEEDS_SLACK
            (continuous time, zero slack, and a least γ at which X is unbounded); OK; INACCURATE.
        differentiable: OK or NEEDS_SLACK, and well conditioned. If `least`, then also `least > 0`
            and one cause alone ends feasibility: a simple eigenvalue of the margin, or one pole or
            pair on the boundary. Under NEEDS_SLACK only gamma has a derivative.
        least: the least γ, taken on the feasible side: `1/least²` is short of its limit by the
            relative `Precision.offset`. It is 0 where the disturbance costs nothing; then gamma is
            0 too, whatever the slack, and X and K are LQR's. Unspecified at a given γ.
        on_circle: the least γ ends where the worst-case loop reaches the stability boundary, and
            not where the margin `I − DᵀYD/γ²` (in continuous time `I − ΣY`) turns singular.
            Unspecified at a given γ.
        least_Y `[n, n]`: the inner game's solution at `least`, in the user's units. In continuous
            time it is the bounded form `X(I + ΣX)⁻¹`. Unspecified at a given γ.
        Y `[n, n]`: the same at gamma. It is read only with full information in discrete time.
        sigma `[1, n]`: the diagonal of Σ, positive. It is read only in continuous time with
            `least`, and is zero in discrete time.
        smooth_level: γ's derivative keeps the promise. That holds wherever `differentiable` does,
            and with no slack also where only the derivatives of X and K would miss it.
    """
    stacks = A, B, D, Q, R, level
    return plan(stacks, on_cpu, width=2).each_tile(
        lambda la, *x: games.solve(la, discrete, full, least, *x), stacks
    )


def norm(
    discrete: bool, A: Array, B: Array, C: Array, D: Array | None = None, *, on_cpu: bool = True
) -> contract.Norm:
    """Find the H∞ norm of `C(zI − A)⁻¹B + D`. None stands for a D of zero.

    Returns:
        value: the largest singular value at `frequency`. Infinite if UNSTABLE, else NaN unless OK.
        frequency: in [0, π], or in [0, ∞] in continuous time. A peak at an end is exactly there
            (π as the float type rounds it), and the lower end wins a tie. NaN unless OK.
        status: NOT_FINITE, UNSTABLE (a pole on the boundary too), OK or INACCURATE.
        differentiable: ok, the value is above rounding noise, and one simple singular value at
            one frequency attains it.
    """
    stacks = [A, B, C] + ([] if D is None else [D])
    return plan(stacks, on_cpu, width=2).each_tile(
        lambda la, *x: norms.solve(la, discrete, *x), stacks
    )
