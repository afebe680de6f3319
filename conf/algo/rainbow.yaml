# DQN with the six additions of Hessel et al. 2018, and quantiles as its distribution. Discrete actions.
defaults: [dqn, _self_]
name: rainbow
double: true
prioritized: true
quantiles: 32
noisy: true
epsilon_end: 0.0
epsilon_steps: 5000
