# docker compose up                                     the main job, with TensorBoard at http://localhost:6006
# docker compose run --rm train algo=ppo env=CartPole   any other run
# docker compose run --rm train-gpu algo=dqn env=Pong   on the GPU
services:
  train: &train
    build: .
    image: deeprl
    volumes: [./runs:/runs]
    stop_grace_period: 2m # for the last checkpoint

  train-gpu:
    <<: *train
    profiles: [gpu]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

  tensorboard:
    build: .
    image: deeprl
    command: tensorboard --logdir /runs --host 0.0.0.0 --port 6006
    volumes: [./runs:/runs]
    ports: ["127.0.0.1:6006:6006"] # it has no password, so only this machine may reach it
