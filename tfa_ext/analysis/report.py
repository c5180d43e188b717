"""One self-contained page about one or more runs."""

import base64
import collections
import contextlib
import dataclasses
import html
import io
import itertools
import json
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tfa_ext import agents
from tfa_ext.analysis import figures
from tfa_ext.analysis.experience import Experience, play
from tfa_ext.analysis.findings import Finding, find_problems
from tfa_ext.training import hparams, locations
from tfa_ext.training.run_evaluation import unseen_seed
from tfa_ext.training.stored_runs import StoredRun

PAGE = "report.html"
MAX_RUNS = 200
_MAX_DETAILED, _MAX_POLICIES, _ENVS = 8, 12, 10
_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8"><title>Report</title><style>
body { font: 16px/1.5 system-ui, sans-serif; max-width: 1150px; margin: 2em auto;
padding: 0 1em; color: #1c1c1c; background: white; overflow-wrap: anywhere }
img { max-width: 100% } figure { margin: 1.5em 0 } figcaption { margin-bottom: .4em }
table { border-collapse: collapse } td, th { padding: .25em 1.2em .25em 0; text-align: left;
border-bottom: 1px solid #ddd } .finding { border-left: 4px solid #c0392b; padding-left: 1em }
</style><h1>Report</h1>"""


class _Picture(NamedTuple):
    name: str
    caption: str
    figure: Any


def write_report(
    logdirs: Sequence[str | os.PathLike[str]] | str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    env: str | None = None,
) -> dict[str, Any]:
    """What `tfa-ext report` does. Returns the paths of the page and figures, and the findings.

    Without `out`, it goes in a new folder inside the first run.
    """
    runs = _named([logdirs] if isinstance(logdirs, (str, os.PathLike)) else logdirs)
    if out is None:
        inside = next(iter(runs.values())).path
        names = (inside / f"report-{n}" if n > 1 else inside / "report" for n in itertools.count(1))
        out = next(path for path in names if not path.exists())
    folder = locations.local_folder(out)
    _check_free(folder, [PAGE])
    findings = {name: find_problems(run.path) for name, run in runs.items()}
    files: dict[str, bytes] = {}
    body = [_overview(runs), "<h2>Findings</h2>", *itertools.starmap(_findings, findings.items())]
    for part in _sections(runs, env):
        if isinstance(part, _Picture):
            part.figure.savefig(png := io.BytesIO(), format="png", dpi=100)
            files[f"{part.name}.png"] = png.getvalue()
            data, caption = base64.b64encode(png.getvalue()).decode(), html.escape(part.caption)
            body.append(
                f'<figure><figcaption>{caption}</figcaption><img alt="{caption}" '
                f'src="data:image/png;base64,{data}"></figure>'
            )
        else:
            body.append(f"<h2>{html.escape(part)}</h2>")
    files[PAGE] = "\n".join([_HEAD, *body, "</html>"]).encode(errors="replace")
    _check_free(folder, list(files))
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory("", ".", folder) as partial:
        for name, content in files.items():
            Path(partial, name).write_bytes(content)
        for name in files:
            Path(partial, name).rename(folder / name)
    return {
        "page": str(folder / PAGE),
        "figures": [str(folder / name) for name in files if name != PAGE],
        "findings": {
            name: list(map(dataclasses.asdict, found)) for name, found in findings.items()
        },
    }


def _named(logdirs: Sequence[str | os.PathLike[str]]) -> dict[str, StoredRun]:
    """Each run under the end of its path that tells it from the others."""
    if not 0 < len(logdirs) <= MAX_RUNS:
        raise ValueError(f"expected 1 to {MAX_RUNS} runs, got {len(logdirs)}")
    runs = {os.path.abspath(run.path): run for run in map(StoredRun, logdirs)}
    shared = os.path.commonpath([os.path.dirname(path) for path in runs])
    return {os.path.relpath(path, shared): run for path, run in runs.items()}


def _check_free(folder: Path, names: list[str]) -> None:
    for name in names:
        if (folder / name).exists():
            raise FileExistsError(f"{folder / name} exists already; choose another folder")


def _groups(runs: dict[str, StoredRun]) -> dict[str, list[str]]:
    """The names of runs that differ only in their seed and length, under the first one's."""
    groups = collections.defaultdict(list)
    for name, run in runs.items():
        settings = hparams.flatten(run.settings, exact=True)
        kept = [pair for pair in settings if not pair[0].endswith(("/seed", "/steps"))]
        groups[json.dumps(kept)].append(name)
    return {names[0] + ", ..." * (len(names) > 1): names for names in groups.values()}


def _sections(runs: dict[str, StoredRun], env: str | None) -> Iterator[str | _Picture]:
    """Headings and figures, in the order of the page."""
    groups = _groups(runs)
    yield "Learning"
    yield _Picture(
        "learning",
        "Runs that differ only in their seed share a line: their mean, with a band from the "
        "lowest to the highest.",
        figures.plot_learning_curves({g: [runs[n].path for n in ns] for g, ns in groups.items()}),
    )
    saved = {name: run for name, run in runs.items() if run.saves() and run.describes_agent}
    for number, (name, run) in enumerate(itertools.islice(saved.items(), _MAX_DETAILED), 1):
        point, agent = run.save_point(), run.new_agent()
        point.restore(agent)
        policy = run.greedy_policy(agent) if run.is_bandit else agent.collect_policy
        with run.environment(agent, _ENVS, unseen_seed(1), env) as source:
            experience = play(policy, source)
        yield f"The policy of {name}, at step {point.steps:,}"
        yield from _policy_pictures(agent, experience, f"run{number}")
        if number == 1 and not run.is_bandit and len(policies := _comparable(saved)) > 1:
            yield _Picture(
                "divergence",
                f"How far the policies differ, on the observations of {name}.",
                figures.plot_divergences(policies, experience),
            )
    if (drawn := min(len(saved), _MAX_DETAILED)) < len(runs):
        yield (
            f"{drawn} of {len(runs)} policies are drawn: the first {_MAX_DETAILED} that have a "
            "save point and settings that describe the agent"
        )


def _policy_pictures(agent: Any, experience: Experience, prefix: str) -> Iterator[_Picture]:
    yield _Picture(
        f"{prefix}-actions",
        f"The actions of {experience.acted.sum():,} new steps, drawn as in training.",
        figures.plot_action_histograms(experience),
    )
    if experience.observation_columns():
        yield _Picture(
            f"{prefix}-action-maps",
            "Which action follows which observation. White columns were never visited.",
            figures.plot_action_maps(experience),
        )
    if isinstance(agent, agents.SacAgent):
        yield _Picture(
            f"{prefix}-critics",
            "What the critics expected, against what followed. Points above the line were "
            "overrated. Steps close to a time limit are left out.",
            figures.plot_critic_estimates(agent, experience),
        )


def _comparable(runs: dict[str, StoredRun]) -> dict[str, Any]:
    """The last policies of the runs that have the first one's specs, or else its save points."""
    first = next(iter(runs.values()))
    points = {
        name: (run, run.save_point()) for name, run in runs.items() if run.specs == first.specs
    }
    if len(points) == 1:
        points = {f"step {point.steps:,}": (first, point) for point in first.saves()}
    policies = {}
    for name, (run, point) in list(points.items())[-_MAX_POLICIES:]:
        with contextlib.suppress(FileNotFoundError):  # A run that is going has dropped it.
            point.restore(agent := run.new_agent())
            policies[name] = agent.policy
    return policies


def _overview(runs: dict[str, StoredRun]) -> str:
    rows = ["<tr><th>Run<th>Environment<th>Seed<th>Steps<th>Final greedy return"]
    for name, run in runs.items():
        result, settings = run.read_result() or {}, run.settings
        score, saves = result.get("eval_return"), run.saves()
        unscored = "none" if result.get("complete") else "not finished"
        cells = (
            name,
            settings.get("env", {}).get("name") or "",
            settings.get("train", {}).get("seed", ""),
            f"{saves[-1].steps:,}" if saves else "",
            unscored if score is None else f"{score:.5g}",
        )
        rows.append("<tr>" + "".join(f"<td>{html.escape(str(cell))}" for cell in cells))
    return f"<table>{''.join(rows)}</table>"


def _findings(name: str, findings: list[Finding]) -> str:
    name = html.escape(name)
    return (
        "".join(
            f'<p class="finding"><b>{name}: {html.escape(finding.title)}.</b> '
            f"{html.escape(finding.evidence)}<br><i>Try:</i> {html.escape(finding.advice)}</p>"
            for finding in findings
        )
        or f"<p>{name}: no check found a fault. A check waits for five points of its curve.</p>"
    )
