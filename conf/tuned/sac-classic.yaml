# @package _global_
defaults: [sac-mujoco, _self_]
steps: 20_000
eval: {every: 5000}
algo: {learning_starts: 1000}
