"""What happened: the collector, its store, and the two ways to read it (replay and rollouts)."""
