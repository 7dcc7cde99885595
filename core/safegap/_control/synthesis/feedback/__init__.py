"""The steps of `h2syn` and `hinfsyn`. `ladder.py` drives them."""
