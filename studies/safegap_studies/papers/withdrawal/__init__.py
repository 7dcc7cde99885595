"""Selective withdrawal (NAQD-Env): any agent beside the baselines, and the two curricula."""
