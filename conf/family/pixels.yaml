# @package _global_
# Any other environment with images.
steps: 1_000_000
