# @package _global_
defaults: [dqn-classic, _self_]
algo: {epsilon_steps: 5000}
