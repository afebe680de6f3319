"""The exact methods: dynamic programming, Monte Carlo, temporal differences and bandits."""
