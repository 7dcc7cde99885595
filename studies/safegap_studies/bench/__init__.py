"""The benchmark of a device: how fast it runs each kernel, and whether its answers are right.

`solvers`, `estimators` and `flights` define the kernels, each with a check on the host. `series`
times one at rising batch sizes, and `measure` times them all. `results` holds the outcome, which
`findings`, `figures`, `page` and `comparison` present.
"""
