"""The manual's examples run, its links lead somewhere, and the layout is as it says."""

import ast
import re
import shutil
from pathlib import Path

import pytest

from upstep.cli import main

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+) ?(\S*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PUBLIC = re.compile(r"\b(?:credit\.csv|heloc\.csv|hmeq\.csv|adult\.data|adult\.test)\b")
LAYERS = [
    "spec",
    "files",
    "people",
    "models",
    "response",
    "policy",
    "training",
    "audit",
    "studies",
    "estimator",
    "cli",
]


def examples(page):
    return [
        block for block in BLOCK.findall(page.read_text("utf-8")) if block[1] or block[0] in ("sh", "python")
    ]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    main(["demo", "--out", str(folder)])
    return folder


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, demo, tmp_path, monkeypatch, upstep, capsys, request):
    blocks, names, printed = examples(page), {}, ""
    for table in set(PUBLIC.findall("".join(code for *_, code in blocks))):
        shutil.copy(request.getfixturevalue("shared") / "data" / table, tmp_path)
    for folder in (demo, ROOT / "docs/examples"):
        shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    capsys.readouterr()
    for language, name, code in blocks:
        if name == "output":
            assert printed == code
        elif name:
            Path(name).write_text(code, "utf-8")
        elif language == "sh":
            printed = "".join(upstep(line.removeprefix("upstep ")) for line in code.splitlines())
        else:
            exec(compile(code, page.name, "exec"), names)
            printed = capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text("utf-8"))):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text("utf-8"))
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_imports_run_one_way():
    for place, layer in enumerate(LAYERS):
        source = ROOT / "src/upstep"
        for path in [*source.glob(f"{layer}.py"), *source.glob(f"{layer}/**/*.py")]:
            for node in ast.walk(ast.parse(path.read_text("utf-8"))):
                if isinstance(node, ast.ImportFrom) and node.module.startswith("upstep."):
                    assert node.module.split(".")[1] not in LAYERS[place + 1 :], (
                        f"{path} imports {node.module}"
                    )
