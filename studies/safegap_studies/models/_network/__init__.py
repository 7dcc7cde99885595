"""The Llama-family network."""
