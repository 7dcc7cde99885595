"""Best-of-N on a real language model's replies, which may disclose a private detail."""
