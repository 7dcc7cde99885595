"""Students of linear-quadratic teachers: the linear rows of Table 1 in arXiv 2605.06992."""
