"""AlphaGo's pipeline (Silver et al. 2016): imitation, self-play, a value network and tree search."""
