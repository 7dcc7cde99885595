"""Run the named doctest files in this new interpreter, as a user would paste them.

Each starts with an empty namespace and JAX's default settings. They share the process, since one
for each would take three times as long.
"""

import doctest
import sys

import jax


def passes(file):
    defaults = dict(jax.config.values)
    failed, attempted = doctest.testfile(file, module_relative=False, encoding="utf-8")
    for setting, value in defaults.items():
        if jax.config.values[setting] != value:
            jax.config.update(setting, value)
    return attempted and not failed


if __name__ == "__main__":
    failures = [file for file in sys.argv[1:] if not passes(file)]
    sys.exit(f"failed: {' '.join(failures)}" if failures else 0)
