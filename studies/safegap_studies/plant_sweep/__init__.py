"""`safegap sweep`: the safe and unsafe controllers of many tasks on a user's own plant."""
