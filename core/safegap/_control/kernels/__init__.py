"""The two back ends. Each has the functions that `portable.py` documents."""
