"""The manual: its blocks run, and what it links to and names exists.

docs/extending.md#a-page-of-the-manual says how blocks are marked.
"""

import functools
import re
import shutil
import subprocess
import sys

import pytest
from docs_folder import Reader, stock
from docs_pages import ROOT, Block, Page, manual
from program import output_of

PAGES = manual()
COMMANDS = ("run", "tune", "cuda", "show", "compare", "info")
FLAG = re.compile(r"(?<![\w-])--[a-z][a-z0-9-]*")
SOURCE_FOLDERS = ("bench", "cmake", "docs", "examples", "python", "src", "tests", "tools")
MADE_FOLDERS = (".env/", "build/", "dist/", "models/", "/", "../", "~/")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.path.name)


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stand-ins")
    stock(folder)
    return folder


@pytest.fixture
def reader(stand_ins, tmp_path, monkeypatch):
    return Reader(shutil.copytree(stand_ins, tmp_path / "home", symlinks=True), monkeypatch)


@functools.cache
def project_files():
    files = [
        *ROOT.iterdir(),
        *(path for name in SOURCE_FOLDERS for path in (ROOT / name).rglob("*")),
    ]
    return [path for path in files if "__pycache__" not in path.parts]


@functools.cache
def help_of(*command):
    return output_of(*command, "--help")


def flags_in_script(path):
    text = path.read_text()
    if re.search(r"(?m)^import peers$", text):
        text += path.with_name("peers.py").read_text()
    return {"--help", *re.findall(r'"(--[a-z][a-z0-9-]*)"', text)}


@functools.cache
def our_flags():
    listed = help_of() + "".join(map(help_of, COMMANDS))
    listed += subprocess.check_output([sys.executable, "-m", "layerprof", "--help"], text=True)
    return set(FLAG.findall(listed))


def is_unlisted_nvprof_flag(flag):
    """`layerprof cuda` takes some of nvprof's only to say why it ignores or refuses them."""
    return any(
        re.search(rf"\b{flag[2:]}\b", path.read_text()) for path in ROOT.glob("src/cli/cuda*")
    )


def unknown_flags(page):
    scripts = {word for text in page.commands() for word in re.findall(r"\w+/[\w/]+\.py", text)}
    of_scripts = {name: flags_in_script(ROOT / name) for name in scripts if (ROOT / name).exists()}
    for command in page.commands():
        words = command.removeprefix("layerprof ").split()
        if len(words) > 1 and words[0].startswith("python") and words[1] in of_scripts:
            known = of_scripts[words[1]]
        elif words[:1] == ["cuda"] or command.startswith("-"):
            # Those after the name of a traced program are its own.
            command = re.split(r" (?:python|torchrun|\./)", command)[0]
            known = our_flags().union(*of_scripts.values())
            known |= set(filter(is_unlisted_nvprof_flag, set(FLAG.findall(command)) - known))
        elif words and words[0] in COMMANDS:
            known = set(FLAG.findall(help_of(words[0])))
        else:
            continue
        yield from (flag for flag in FLAG.findall(command) if flag not in known)


def missing_files(page, stand_ins):
    paths = [f"{path}/" if path.is_dir() else str(path) for path in project_files()]
    for word in (word for span in page.spans() for word in span.split()):
        is_path = re.fullmatch(r"[\w./-]*\w(/|\.(cpp|cu|h|py|cmake|yml|sh|js|jsonc|css|md))", word)
        if not is_path or word.startswith(MADE_FOLDERS) or (stand_ins / word).exists():
            continue
        if not any(path.endswith(f"/{word}") for path in paths):
            yield word


def broken_links(page):
    for link in page.links():
        if link.startswith("https://"):
            continue
        name, _, anchor = link.partition("#")
        target = page.path.parent / name if name else page.path
        if not target.exists() or (anchor and anchor not in Page(target).anchors()):
            yield link


def stories():
    """Each page's quick blocks; and, if it has slow ones, all of them."""
    for page in PAGES:
        blocks = [block for block in page.blocks if block.runs]
        quick = [block for block in blocks if block.mark != "slow"]
        if quick:
            yield pytest.param(quick, id=page.path.name)
        if quick != blocks:
            yield pytest.param(blocks, id=f"{page.path.name}-whole", marks=pytest.mark.slow)


@pytest.mark.parametrize("blocks", list(stories()))
def test_a_page_can_be_followed(blocks, reader):
    for block in blocks:
        reader.follow(block)


@pytest.mark.slow
@pytest.mark.parametrize("command", [(), *zip(COMMANDS)], ids=" ".join)
def test_the_examples_in_a_help_run(command, reader):
    examples = re.findall(r"(?m)^  (layerprof .+)", help_of(*command))
    assert examples
    for example in examples:
        reader.follow(Block("--help", "sh", "", example))


@each_page
def test_each_block_is_run_or_says_why_not(page):
    assert [block.fault() for block in page.blocks if block.fault()] == []
    assert not re.search(r"```|~~~|<!--", re.sub(r"(?<!`)`[^`]+`(?!`)", "", page.prose))


@each_page
def test_links_and_anchors_lead_somewhere(page):
    assert list(broken_links(page)) == []


@each_page
def test_the_files_and_flags_that_are_named_exist(page, stand_ins):
    assert list(missing_files(page, stand_ins)) == []
    assert list(unknown_flags(page)) == []


def test_the_make_targets_and_variables_that_are_named_exist():
    commands = "\n".join(command for page in PAGES for command in page.commands())
    targets = re.findall(r"(?m)^([\w-]+):(?!=)", (ROOT / "Makefile").read_text())
    assert set(re.findall(r"(?m)^make ([\w-]+)", commands)) <= set(targets)
    code = [path for path in project_files() if path.is_file() and path.suffix != ".md"]
    variable = re.compile(r"LAYERPROF_[A-Z_]+")
    used = variable.findall("".join(path.read_text(errors="ignore") for path in code))
    assert set(variable.findall(commands)) <= set(used)


def test_the_readme_lists_every_page():
    readme, *others = PAGES
    assert {str(page.path.relative_to(ROOT)) for page in others} <= set(readme.links())


def test_a_faulty_page_is_found_out(reader, stand_ins, tmp_path):
    path = tmp_path / "faulty.md"
    path.write_text(
        "# A title\n[Good](#a-title), [bad](#title), [worse](absent.md): `cli/main.cpp`,\n"
        "`cli/absent.cpp`, `--top 3`, `--bottom 3`, `layerprof show --threads 2`.\n"
        "```\nls\n```\n<!-- not run: -->\n```sh\nls\n```\n"
        "```sh\nlayerprof run absent.onnx\ntrue\n```\n```python\nprint(image)\n```\n"
    )
    page = Page(path)
    assert list(broken_links(page)) == ["#title", "absent.md"]
    assert list(missing_files(page, stand_ins)) == ["cli/absent.cpp"]
    assert list(unknown_flags(page)) == ["--bottom", "--threads"]
    assert [block.fault() is not None for block in page.blocks] == [True, True, False, False]
    for block, failure in zip(page.blocks[2:], (AssertionError, NameError), strict=True):
        with pytest.raises(failure):
            reader.follow(block)
