# @package _global_
defaults: [dqn-atari, _self_]
algo: {n_step: 3}
