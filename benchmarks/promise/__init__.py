"""What `ok` promises, checked on seeded problems against an oracle of 32 digits.

`plants` and `families` draw the problems, and `suites` stores them for each solver. `oracle` says
what is true, by the C++ that `extended` calls, and `spot_check` checks the oracle with mpmath.
`answers` and `rivals` solve, `verdicts` judges, and `report` counts. Only `answers` uses safegap.
"""
