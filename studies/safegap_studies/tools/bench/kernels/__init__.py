"""What is timed, and how its answers are checked on the host."""
