"""The studies and the `safegap` command line."""
