# @package _global_
# Box2D, and any other environment with discrete actions.
steps: 1_000_000
