"""Worlds and their reference policies. No training, no files, no plots."""
