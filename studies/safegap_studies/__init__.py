"""The studies and the `safegap` command line.

Only `language`, `paft`, `learning.imitation` and `learning.policy_gradient` are public. The other
modules serve the command line, and may change.

A package's `__init__.pyi` lists what it offers the others. Each name is imported when it is first
used, so that `--help` loads neither JAX nor the plotting stack.
"""
