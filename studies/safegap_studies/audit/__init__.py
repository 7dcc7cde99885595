"""The audit of a Best-of-N pipeline from its scored samples.

`pool` holds the samples and `measure` audits them. `summary`, `terminal` and `page` present the
result. A study that makes its own pool builds a `Pool` and takes `page.sections`.
"""
