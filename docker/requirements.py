"""Lists what building and running the package needs, with the extras that are named: requirements.py [EXTRA...]"""

import sys
import tomllib
from pathlib import Path

file = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))
extras = [one for extra in sys.argv[1:] for one in file["project"]["optional-dependencies"][extra]]
print(*file["build-system"]["requires"], *file["project"]["dependencies"], *extras, sep="\n")
