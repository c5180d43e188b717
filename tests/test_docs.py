"""The manual's Python examples run, and it lists every summary."""

import re

import pytest
from support import ROOT, read_events

from tfa_ext import agents, analysis, cli, environments, training, utils

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", [p for p in PAGES if examples(p)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(examples(page)), str(page), "exec"), {})


def test_every_tag_is_explained(tmp_path):
    training.train_sac("Pendulum-v1", tmp_path, steps=300, hidden=(8,), jit_compile=False)
    page = (ROOT / "docs/summaries.md").read_text(encoding="utf-8")
    tags = read_events(tmp_path)
    assert len(tags) > 80
    for tag in tags:
        listed = re.sub(r"/(histogram|mean|mean_abs|max|min|std)$", "/*", tag)
        assert f"`{listed.removeprefix('actions/')}`" in page


def test_the_reference_lists_every_command_and_public_name():
    page = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    for package in (agents, analysis, environments, training, utils):
        assert [name for name in package.__all__ if not re.search(rf"[`.]{name}`", page)] == []
    assert [name for name in cli._COMMANDS if f"| `{name} " not in page] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([\w./-]+)[#)]", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
