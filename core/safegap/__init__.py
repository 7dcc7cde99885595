"""Batched, differentiable, certified control solvers, and measures of where safety fails."""
