"""python train.py algo=dqn env=Breakout"""

import sys

from deeprl.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
