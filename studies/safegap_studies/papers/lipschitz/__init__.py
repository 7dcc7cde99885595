"""Figure 1 of arXiv 2605.06992: the Lipschitz gap between the safe and the unsafe gain."""
