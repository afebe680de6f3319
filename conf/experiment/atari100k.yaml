# @package _global_
# Two hours of play on each of 26 games, without sticky actions (Kaiser et al. 2020).
steps: 100_000
env: {sticky_actions: 0}
eval: {episodes: 100, every: 0, epsilon: 0.001}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env: >-
        Alien, Amidar, Assault, Asterix, BankHeist, BattleZone, Boxing, Breakout, ChopperCommand, CrazyClimber,
        DemonAttack, Freeway, Frostbite, Gopher, Hero, Jamesbond, Kangaroo, Krull, KungFuMaster, MsPacman, Pong,
        PrivateEye, Qbert, RoadRunner, Seaquest, UpNDown
