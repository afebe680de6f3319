# @package _global_
steps: 10_000_000
eval: {every: 500_000, max_steps: 27_000}
