# @package _global_
# MuJoCo, and any other environment with continuous actions.
steps: 1_000_000
