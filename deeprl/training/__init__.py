"""The loop, the jobs it runs, and what a run leaves on disk."""
