# Deep Q-learning with our best settings. Discrete actions.
defaults: [_replay, _self_]
name: dqn
_target_: deeprl.learners.dqn.DQN
epsilon_start: 1.0  # the chance of a random action at first
epsilon_end: 0.01  # and at last
epsilon_steps: 40_000  # steps from one to the other
target_period: 1000  # steps between copies to the target network
dueling: true  # Q as a state value plus advantages (Wang et al. 2016)
n_step: 3
