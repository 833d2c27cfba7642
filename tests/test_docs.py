"""The manual's commands and snippets run, on the example zoo, and its links lead somewhere.

A block that needs something else follows a comment such as `<!-- needs a cluster -->`. A command
that is meant to fail ends in a comment such as `# exits 1`.
"""

import re
import runpy
import shlex
import shutil
from dataclasses import fields
from pathlib import Path

import pytest

from tests.support.shared import ROOT
from tests.support.zoos import cli
from zooport.cli import cli as commands
from zooport.config import Settings
from zooport.options import Options

PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/**/*.md")), *ROOT.glob("benchmarks/*.md")]
BLOCK = re.compile(r"(<!-- needs [^>]*-->\n+)?^```(\w*)\n(.*?)^```", re.S | re.M)


def page_id(page):
    return page.relative_to(ROOT).as_posix()


def zooport_commands(text):
    """Yield each command's exit status and arguments."""
    for line in text.replace("\\\n", " ").splitlines():
        words, status = shlex.split(line, comments=True), re.search(r"# exits (\d)$", line)
        if words[:1] == ["zooport"]:
            yield int(status[1]) if status else 0, *words[1:]


@pytest.mark.parametrize("page", PAGES, ids=page_id)
def test_examples_run(page, tmp_path, monkeypatch, in_process):
    monkeypatch.chdir(tmp_path)
    make_zoo = runpy.run_path(str(ROOT / "examples" / "make_zoo.py"))
    make_zoo["main"](Path("zoo"))
    make_zoo["write_samples"](Path("samples"))
    shutil.copy(ROOT / "examples" / "job.yaml", ".")
    Path("configs").symlink_to(ROOT / "configs")
    variables = {}
    for needs, language, text in BLOCK.findall(page.read_text()):
        for status, name, *args in zooport_commands(text) if language == "sh" else ():
            if needs or "://" in " ".join(args):
                commands.commands[name].make_context(name, args)  # it must still be spelled right
                continue
            if name != "convert" and not Path("store").exists():
                cli("convert", "zoo", "store", "--verify=off")
            cli(name, *args, status=status)
        if language == "python":
            code = compile(text, page_id(page), "exec")
            if not needs:
                exec(code, variables)
        if language == "yaml" and not needs:
            Path("config.yaml").write_text(text)
            for variable in re.findall(r"\$\{(\w+)\}", text):
                monkeypatch.setenv(variable, "dummy")
            Settings.load("config.yaml")


def test_the_tutorial_quotes_the_job_of_the_demo():
    blocks = BLOCK.findall((ROOT / "docs" / "tutorial.md").read_text())
    (quoted,) = [text for _, language, text in blocks if language == "yaml"]
    assert (ROOT / "examples" / "job.yaml").read_text().endswith(quoted)


def test_the_readme_lists_every_page():
    links = re.findall(r"\]\(([^)#]+)", (ROOT / "README.md").read_text())
    assert {page_id(page) for page in ROOT.glob("docs/*.md")} <= set(links)


def test_the_page_on_configuration_has_every_key():
    words = re.findall(r"`(\w+)`", (ROOT / "docs" / "configuration.md").read_text())
    assert {option.name for option in fields(Options)} <= set(words)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.M)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=page_id)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\(([^):]+)\)", BLOCK.sub("", page.read_text())):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link
