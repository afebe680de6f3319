# @package _global_
# The paper's sizes.
defaults: [/network: nature, _self_]
network: {layer_norm: true}
env: {num_envs: 128}
eval: {epsilon: 0.01, every: 2_500_000}
algo: {lr: 0.00025, epsilon_steps: 300_000, epsilon_end: 0.003, normalize_observations: true}
