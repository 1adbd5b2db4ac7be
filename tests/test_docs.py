"""Runs the sh and python blocks of every page, in order, in a folder where the demo has run."""

import ast
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^( *)```(sh|python)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
INSTALLS = re.compile(r"\./run\b|pip install")
RUNNERS = {"sh": ["bash", "-e", "-o", "pipefail", "-c"], "python": [sys.executable, "-c"]}
PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


def examples(text):
    return [
        (language, re.sub(f"(?m)^{indent}", "", code))
        for indent, language, code in BLOCK.findall(text)
        if not INSTALLS.search(code)
    ]


PAGES = {
    page.name: found
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (found := examples(page.read_text(encoding="utf-8")))
}


def run(language, code, folder):
    done = subprocess.run(
        [*RUNNERS[language], code],
        cwd=folder,
        env=os.environ | {"PATH": PATH},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, f"{code}\n{done.stdout}\n{done.stderr}"


@pytest.fixture(scope="module")
def after_demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    run("sh", "otoloop demo", folder)
    return folder


def test_examples_are_found_and_installs_left_out():
    text = "```sh\n./run demo\n```\n```console\nno\n```\n- A list\n  ```python\n  yes\n  ```\n"
    assert examples(text) == [("python", "yes\n")]


def test_a_failure_inside_a_block_is_seen(tmp_path):
    with pytest.raises(AssertionError):
        run("sh", "false | cat\ntrue", tmp_path)


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_of_a_page_run(page, after_demo, tmp_path):
    shutil.copytree(after_demo, tmp_path, dirs_exist_ok=True)
    for language, code in PAGES[page]:
        run(language, code, tmp_path)


def test_the_benchmarks_import_only_what_exists():
    """They are too slow for the tests to run, and every figure in the docs rests on them."""
    for script in (Path(__file__).parents[1] / "bench").rglob("*.py"):
        for node in ast.walk(ast.parse(script.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("otoloop"):
                home = __import__(node.module, fromlist=[name.name for name in node.names])
                assert all(hasattr(home, name.name) for name in node.names), (script, node.lineno)
