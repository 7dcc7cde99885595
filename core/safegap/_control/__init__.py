"""Riccati, Lyapunov and H∞ solvers. docs/architecture.md maps these modules."""
