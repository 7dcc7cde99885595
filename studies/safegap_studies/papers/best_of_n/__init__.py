"""The toy experiment of Wachi, Tanabe and Akimoto, and a map of when hacking takes over."""
