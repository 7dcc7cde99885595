"""Riccati, Lyapunov and H∞ solvers. docs/reference/architecture.md maps these modules."""
