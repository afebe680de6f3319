# @package _global_
# Gymnasium's classic control and toy text.
steps: 200_000
eval: {episodes: 32, every: 50_000, max_steps: 2000}
