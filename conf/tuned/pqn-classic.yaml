# @package _global_
defaults: [/network: mlp, _self_]
network: {hidden: [128, 128], layer_norm: true}
env: {num_envs: 16}
algo: {epochs: 4, lr: 0.001, q_lambda: 0.9, epsilon_end: 0.05}
