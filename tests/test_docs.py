import re
import runpy
import shlex

import pytest
from helpers import JOBS, ROOT

from deeprl import cli, config, settings

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_reference_is_current_and_explains_every_setting():
    page = (ROOT / "docs/settings.md").read_text(encoding="utf-8")
    assert page == runpy.run_path(str(ROOT / "docs/make_settings.py"))["page"]()
    names = {name for algo in JOBS for name in settings.flatten(config.compose([f"algo={algo}"], {}))}
    assert {
        name for name in names if f"`{name}`" not in page and not name.endswith((".name", ".job", "._target_"))
    } == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def documented_commands():
    lines = (line for page in PAGES for line in page.read_text(encoding="utf-8").splitlines())
    typed = (shlex.split(line, comments=True)[2:] for line in lines if line.startswith("    python train.py "))
    placeholders = re.compile(r"RUN|\.csv|my_|^-")
    return sorted({tuple(words) for words in typed if not any(map(placeholders.search, words))})


@pytest.mark.parametrize("words", documented_commands(), ids=" ".join)
def test_documented_commands_run_when_shortened(words):
    assert cli.main(["train", *words, "steps=8", "eval.episodes=0", "env.num_envs=1", "threads=1"]) == 0


def test_the_examples_run():
    for example in sorted(ROOT.glob("examples/*.py")):
        run = runpy.run_path(str(example))["main"](steps=1200)
        assert run.result["updates"] > 0
