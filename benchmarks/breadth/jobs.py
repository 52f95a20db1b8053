"""The commands that the breadth benchmark times, each with its floor: the least work that its job needs,
written as calls of `bare.py`.

A name in braces in a command's arguments is filled in from the input's facts.json.
"""

from dataclasses import dataclass

EXEMPT = {
    "run": "benchmarks.daemon.cpu_cost and benchmarks.daemon.year time it",
    "notify": "benchmarks.robustness.notifier times it, beside a bare reader that calls Apprise",
    "demo": "benchmarks.installation.installs times it",
    "alerts watch": "it never ends",
}
"""The commands that this benchmark does not time, each with the reason."""


@dataclass(frozen=True)
class Job:
    """One command to time, and the minimal program (its floor) with which its cost is compared."""

    name: str
    """The command, followed by a word in brackets if it is timed in more than one way."""
    arguments: str
    floor: str
    site: str | None = "old"
    """The folder of the site that is copied for the command to run in, or None to run it in an empty
    folder.
    """
    sized: bool = True
    """Whether the command's cost depends on the input, so that it is timed at both sizes."""
    beside: str | None = None
    """Python calls from `bare.py` that stand in for the program with which the command exchanges rows."""


def _query_job(name: str, arguments: str, query: str, more: str = "") -> Job:
    """Return a job that is compared with only reading the settings, running one query and writing the
    output.
    """
    return Job(name, arguments, f"settings(); query({query!r}); write('stdout'); {more}")


SUMMER = "../inbox/2026-08-01.csv"
PAIR = f"../winter.csv {SUMMER}"
COMPARED = f"import scipy.fft; parse('../winter.csv', '{SUMMER}')"
OPEN = "SELECT body FROM cases WHERE state IN ('open', 'acknowledged', 'shelved', 'confirmed')"
ONE = "SELECT body FROM cases WHERE id = '{case}'"
PLACE = "SELECT scores FROM scans WHERE section = {place} / 1000 UNION ALL SELECT body FROM passages"
LEVELS = "settings(); import numpy; query('SELECT levels FROM scans')"
MODEL = "settings(); read('state/models/*/*.json')"
WEIGHTS = "settings(); read('state/models/*/*', checksum=True)"
HASHED = "settings(); import argon2; argon2.PasswordHasher(3, 19456, 1).hash('x'); write('state/users.json')"
ROWS = "settings(); import numpy; jit(); read('../taps/*')"
SCANS = "settings(); jit(); read('../scans.npz'); write('state/*.db')"
SEARCH = "--networks lenet --balancers s_enn --interval-step 60 --trials 0 --json"
RECORDED_MESSAGES = 100

JOBS = (
    Job("--help", "", "import rich.console, rich.panel, rich.table", None, sized=False),
    Job("init", "", "settings()", None, sized=False),
    Job("install", "north south --root .", "import yaml, pydantic.main", None, sized=False),
    Job("schema", "", "import pydantic.json_schema, pydantic.main; write('stdout')", None, sized=False),
    Job("check", "", f"{WEIGHTS}; import torch; receive({RECORDED_MESSAGES})", beside="send({channels})"),
    Job(
        "record",
        "--seconds 5 --out saved",
        f"settings(); import numpy; receive({RECORDED_MESSAGES}); write('saved/*')",
        "new",
        beside="send({channels})",
    ),
    Job("replay (scans)", "../scans.npz", SCANS, "new"),
    Job("replay (scans, after years of cases)", "../scans.npz", SCANS, "past"),
    Job("replay (rows)", "{taps}", ROWS, "new"),
    Job("calibrate", "{taps} --table ../taps.csv", ROWS, "new"),
    _query_job("alerts list", "", OPEN),
    _query_job("alerts list --all", "", "SELECT body FROM cases"),
    _query_job("alerts worklist", "", OPEN),
    *(
        _query_job(f"alerts {verdict}", "{case}", ONE)
        for verdict in ("show", "acknowledge", "dismiss", "repaired")
    ),
    _query_job("alerts shelve", "{case} --until 2100-01-01", ONE),
    _query_job("alerts confirm", "{case} --kind bulge", ONE),
    _query_job("alerts reopen", "{repaired}", ONE),
    _query_job("alerts note", "{case} seen", ONE),
    _query_job("coverage", "", "SELECT coverage FROM sections", "import numpy"),
    _query_job("history", "{place}", PLACE, "import numpy"),
    _query_job("history (plot)", "{place} --plot place.png", PLACE, "plot()"),
    *(
        _query_job(
            f"report ({period})",
            f"--period {period} --day {{day}}",
            "SELECT fragments FROM daily_record UNION ALL SELECT event FROM changes",
            "import numpy, jinja2",
        )
        for period in ("week", "month")
    ),
    _query_job("survey", "", "SELECT levels FROM scans ORDER BY time DESC LIMIT 108", "import numpy"),
    _query_job("passages", "", "SELECT body FROM passages"),
    _query_job("passages --json", "", "SELECT body FROM passages"),
    _query_job("work add", "300 400 --until 2100-01-01", "SELECT metres FROM axes", "import numpy"),
    _query_job("work list", "", "SELECT * FROM works"),
    _query_job("work end", "{work}", "SELECT * FROM works"),
    Job("users add", "wang", HASHED, sized=False),
    Job("users password", "li", HASHED, sized=False),
    Job("users remove", "li", "settings(); write('state/users.json')", sized=False),
    Job("users list", "", "settings(); read('state/users.json')", sized=False),
    _query_job("map show", "", "SELECT * FROM maps", "import numpy"),
    _query_job("map update", "", "SELECT * FROM maps", "import numpy"),
    _query_job("map accept", "", OPEN, "import numpy"),
    Job("backup", "copy", "settings(); read('copy/**/*', checksum=True); write('copy/**/*')"),
    Job(
        "restore", "../backup", "settings(); read('../backup/**/*', checksum=True); write('state/**/*')", None
    ),
    Job("export", "out.npz", f"{LEVELS}; write('out.npz')"),
    Job("train", "--force --json", f"{LEVELS}; train()"),
    Job("evaluate", "--json", f"{LEVELS}; evaluate(); plot()"),
    Job("search", SEARCH, f"{LEVELS}; search()"),
    Job("models list", "", MODEL),
    Job("models show", "", MODEL),
    Job("models promote", "{model} --force", WEIGHTS),
    Job("models rollback", "", MODEL),
    Job("geometry detect", PAIR, COMPARED, None),
    Job("geometry align", f"{PAIR} --out out.csv", f"{COMPARED}; write('out.csv')", None),
    Job("geometry images", f"{PAIR} --out out --arches-only", f"{COMPARED}; images('out/*')", None),
    Job("geometry reference", "../winter.csv --track up", "settings(); parse('../winter.csv')", "new"),
    Job("geometry inbox", "../inbox", f"settings(); import scipy.fft; parse('{SUMMER}'); plot()", "new"),
    _query_job("geometry arches", "", "SELECT * FROM arches JOIN readings ON arch = id"),
    Job("geometry season", PAIR, COMPARED, None),
    _query_job("geometry withdraw", "2026-08-01", "SELECT * FROM readings"),
    _query_job("geometry rename-track", "main down", "SELECT * FROM arches"),
    _query_job("geometry remove-track", "main", "SELECT * FROM arches"),
    _query_job("geometry inspections", "", "SELECT * FROM inspections"),
    Job(
        "geometry train",
        f"{PAIR} --planted {{arches}}0 --epochs 1 --device cpu --out arching.safetensors",
        f"{COMPARED}; train_arching()",
        None,
    ),
    Job("rehearse", "", "noise('taps/*', 2); noise('*.npz', 4)", None, sized=False),
    Job(
        "simulate rows",
        "ipc://rows --channels {channels} --seconds 20 --pace 0",
        "jit(); send({channels}, 400)",
        None,
        beside="receive()",
    ),
    Job("simulate scans", ". --channels {channels} --days {days}", "noise('scans.npz', 4)", None),
    Job("simulate geometry", ". --km {km} --arches {arches}", "noise('*.csv', 8)", None),
    Job(
        "simulate arching-model",
        "arching.safetensors --lines 2 --epochs 1 --device cpu",
        "train_arching()",
        None,
        sized=False,
    ),
)
