"""The manual's commands run, its links resolve, and its example of a new job works.

`mpc` runs inside this process, and the two sides of a trial on threads: tests/cli has real nodes.
"""

import re
import shlex
import signal
import sys
from pathlib import Path
from types import ModuleType

import polars as pl
import pytest

from mpc_cli import mpc
from mpc_cli import run as run_command
from mpcnode.errors import InputError, RefusedError
from mpcnode.jobs.options import Own
from mpcnode.jobs.registry import JOBS, load_job
from tests.support.commands import run
from tests.support.jobs import run_both

ROOT = Path(__file__).parents[1]
PAGES = sorted(str(path.relative_to(ROOT)) for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
HAVE_THEIR_OWN_TEST = {"docs/tutorial.md", "docs/docker.md"}
# These install the project, or run its checks or benchmarks.
NOT_RUN = re.compile(r"(python3 -m venv|(\.venv/bin/)?(pip install|pytest|python -m benchmarks)|\.ci/run)\b")


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"^ *```{language}\n(.*?)^ *```", text_of(page), re.DOTALL | re.MULTILINE)


def commands(page):
    """A command may go on over several lines: after a backslash, in quotes, or as a here-document."""
    script = "".join(blocks(page, "sh")).replace("\\\n", " ")
    found = re.findall(
        r"""^ *(\S.*<<'END'\n(?s:.*?)^END$|(?:[^"\s]|"[^"]*")(?:[^"\n]|"[^"]*")*)""", script, re.MULTILINE
    )
    return [command for command in found if not NOT_RUN.match(command)]


def trial_on_threads(requests, out, *_):
    a, b = requests
    own = load_job(a.job).options.marked(Own)
    options = dict(a.values) | {f"peer_{name}": value for name, value in b.values.items() if name in own}
    sides = run_both(a.job, a.input, b.input, Path.cwd(), **options)
    out.mkdir()
    for side in sides:
        side.out.rename(out / side.out.name)


@pytest.fixture
def follow(monkeypatch, tmp_path):
    """Runs a page's commands in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPCNODE_HOME", str(tmp_path / "no-home"))
    monkeypatch.setenv("GRPC_VERBOSITY", "NONE")
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(run_command, "_run_trial", trial_on_threads)

    def follow(page):
        for command in commands(page):
            if not command.startswith("mpc "):
                run("sh", "-ec", re.sub("^python ", f"{sys.executable} ", command))
                continue
            monkeypatch.setattr(sys, "argv", shlex.split(command, comments=True))
            with pytest.raises(SystemExit) as stop:
                mpc.main()
            assert not stop.value.code, command

    return follow


@pytest.fixture
def private_sum(monkeypatch):
    """The job of docs/adding-a-job.md, installed as the page says."""
    page = "docs/adding-a-job.md"
    (source,), (line,) = blocks(page, "python"), blocks(page, "text")
    name, module_name = re.findall(r'"(.*?)"', line)
    assert f"{module_name.replace('.', '/')}.py" in text_of(page)
    module = ModuleType(module_name)
    monkeypatch.setitem(sys.modules, module_name, module)
    exec(compile(source, page, "exec"), vars(module))
    monkeypatch.setitem(JOBS, name, module_name)
    return page


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if commands(page) and page not in {*HAVE_THEIR_OWN_TEST, "docs/adding-a-job.md"}],
)
def test_the_commands_run(page, follow):
    follow(page)


def test_the_example_job_adds_up_the_common_rows(private_sum, follow, tmp_path):
    follow(private_sum)
    a, b = (pl.read_csv(tmp_path / "tables" / name) for name in ("a.csv", "b.csv"))
    expected = a.filter(pl.col("email").is_in(b["email"].str.to_lowercase().to_list()))["balance"].sum()
    assert [int((tmp_path / "total" / side / "total.txt").read_text()) for side in "ab"] == [expected] * 2


def test_the_example_job_hides_the_rest(private_sum, tmp_path):
    def total_for_a(ids, amounts):
        a, b = pl.DataFrame({"id": ids}), pl.DataFrame({"id": [*"xyz"], "spend": amounts})
        sides = run_both("private-sum", a, b, tmp_path, id="id", peer_amount="spend", result_to="a")
        assert not any(sides[1].out.iterdir())
        return int((sides[0].out / "total.txt").read_text()), [side.traffic for side in sides]

    (some, traffic), (none, other_traffic) = (
        total_for_a([*"xz"], [2**32 - 1, 5, 7]),
        total_for_a([*"pq"], [1, 2, 3]),
    )
    assert (some, none, traffic) == (2**32 + 6, 0, other_traffic)
    with pytest.raises(InputError, match="whole number"):
        total_for_a([*"xz"], [1.5, 2.0, 3.0])
    with pytest.raises(RefusedError, match="Exactly one side"):
        run_both("private-sum", *[pl.DataFrame({"id": ["x"]})] * 2, tmp_path, id="id")


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    prose = re.sub(r"```.*?```|`.*?`", "", text_of(page), flags=re.DOTALL)
    for link in re.findall(r"\]\((?!https?:)(.*?)\)", prose):
        file, _, anchor = link.partition("#")
        yield ((ROOT / page).parent / file if file else ROOT / page).resolve(), anchor


@pytest.mark.parametrize("page", PAGES)
def test_links_resolve(page):
    for target, anchor in links(page):
        assert target.exists(), target
        assert not anchor or anchor in anchors(target), (target, anchor)


def test_the_readme_leads_to_every_page_and_every_job_has_one():
    linked = {target for target, _ in links("README.md")}
    pages = [*ROOT.glob("docs/**/*.md"), *(ROOT / "docs" / "jobs" / f"{job}.md" for job in JOBS)]
    assert [page for page in pages if page.resolve() not in linked] == []
