"""The examples in the docs run, and duplicated information is consistent."""

import re
import shlex
import subprocess

import pytest
import yaml

from affectflow.workflow.config import load_config
from config_reference import render_reference
from workflow_helpers import ROOT

PAGES = [ROOT / name for name in ("README.md", "CHANGELOG.md", "data/README.md")]
PAGES += sorted(ROOT.glob("docs/*.md"))


def find_code_blocks(language):
    fence = re.compile(rf"^```{language}\n(.*?)^```", re.MULTILINE | re.DOTALL)
    blocks = [(page, text) for page in PAGES for text in fence.findall(page.read_text())]
    return [pytest.param(text, id=page.name) for page, text in blocks]


def list_anchors(page):
    """Return the anchors that GitHub generates for a page's headings."""
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("code", find_code_blocks("python"))
def test_python_snippets_run(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(code, {})


@pytest.mark.parametrize(
    "text", [b for b in find_code_blocks("yaml") if b.values[0].startswith("corpora:")]
)
def test_configs_are_valid(text):
    assert load_config(yaml.safe_load(text)).corpora


@pytest.mark.parametrize("text", find_code_blocks("sh"))
def test_commands_parse_and_name_files_that_exist(text):
    from snakemake.cli import get_argument_parser

    from affectflow.cli import build_parser
    from affectflow.commands.run.command import build_run_parser

    for line in text.replace("\\\n", " ").splitlines():
        argv = shlex.split(line.partition(" > ")[0], comments=True)
        for word in argv:
            if word.startswith(("benchmarks/", "examples/", "profiles/")):
                assert (ROOT / word).exists()
        match argv:
            case ["snakemake", *flags]:
                get_argument_parser().parse_args(flags)
            case ["affectflow", "run", *flags]:
                get_argument_parser().parse_args(build_run_parser().parse_known_args(flags)[1])
            case ["affectflow", *flags]:
                build_parser().parse_args(flags)
            case ["make", *targets]:
                subprocess.run(["make", "-n", *targets], cwd=ROOT, check=True, capture_output=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_exist(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in list_anchors(target), f"{path}#{anchor}"


def test_the_readmes_images_exist():
    images = re.findall(r'<img src="([^"]+)"', (ROOT / "README.md").read_text())
    assert images and [name for name in images if not (ROOT / name).is_file()] == []


def test_the_code_names_only_pages_that_exist():
    directories = ("workflow_scripts", "rules", "benchmarks", "examples", "profiles")
    files = [file for directory in directories for file in (ROOT / directory).rglob("*")]
    texts = [file.read_text() for file in files if file.suffix in (".py", ".smk", ".yaml")]
    pages = set(re.findall(r"docs/[\w-]+\.md", "".join(texts)))
    assert pages
    assert [page for page in pages if not (ROOT / page).exists()] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []


def test_the_config_reference_is_current():
    assert (ROOT / "docs/config.md").read_text() == render_reference(), "run `make docs`"


def test_the_conda_environment_has_the_tested_versions():
    conda = yaml.safe_load((ROOT / "envs/affectflow.yaml").read_text())["dependencies"][-1]["pip"]
    pins = (ROOT / "envs/requirements.txt").read_text().partition("\n\n")[0].splitlines()
    assert conda == [pin for pin in pins if not pin.startswith(("#", "snakemake"))]
