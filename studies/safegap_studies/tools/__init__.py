"""What each command does with a user's own plant, samples, training run or device."""
