"""Which rewards, algorithms and sizes make a small vision-language model hack its reward."""
