"""The figures of a report. Each is a matplotlib `Figure` that no window holds."""

import os
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tfa_ext.analysis import experience as measures
from tfa_ext.analysis.curves import Curve, read_curves
from tfa_ext.analysis.experience import Column, Experience

MAX_HISTOGRAMS, MAX_MAPS = 48, 12
_MAX_PAIRS = 20_000  # To rank.
_CURVES = {"eval/return": "Greedy return", "episode/return": "Training return"}


def plot_learning_curves(groups: Mapping[str, Sequence[str | os.PathLike[str]]]) -> Any:
    """A line for the mean of each group of run folders, and a band from its lowest to highest."""
    curves = {name: [read_curves(run) for run in runs] for name, runs in groups.items()}
    tags = [t for t in _CURVES if any(t in run for runs in curves.values() for run in runs)]
    figure, panels = _grid(max(len(tags), 1), 2, (5.5, 3.6 + 0.2 * len(groups)))
    lines = {}
    for panel, tag in zip(panels, tags, strict=False):
        for index, (name, runs) in enumerate(curves.items()):
            if found := [run[tag] for run in runs if tag in run]:
                steps, values = _aligned(found)
                style = {"color": f"C{index}", "linestyle": ("-", "--", ":")[index // 10 % 3]}
                label = name if len(runs) == 1 else f"{name} ({len(runs)} seeds)"
                (lines[_text(label, 100)],) = panel.plot(steps, np.nanmean(values, 0), **style)
                band = np.nanmin(values, 0), np.nanmax(values, 0)
                panel.fill_between(steps, *band, color=style["color"], alpha=0.2, linewidth=0)
        panel.set(xlabel="Steps", ylabel=_CURVES[tag])
        panel.grid(alpha=0.3)
    # Passed by hand, since matplotlib would drop a label that starts with an underscore.
    figure.legend(lines.values(), [f" {label}" for label in lines], loc="outside lower center")
    return figure


def plot_action_histograms(experience: Experience) -> Any:
    """How often each element of the action took each value."""
    columns = experience.action_columns()
    figure, panels = _grid(min(len(columns), MAX_HISTOGRAMS), 3, (3.6, 2.6))
    for panel, column in zip(panels, columns, strict=False):
        shares = np.bincount(column.bins, minlength=len(column.edges) - 1) / len(column.values)
        panel.bar(column.edges[:-1], shares, np.diff(column.edges), align="edge", edgecolor="white")
        panel.set_ylabel("Share of steps")
        _label(panel.xaxis, column)
    if len(columns) > len(panels):
        figure.suptitle(f"The first {len(panels)} of {len(columns)} elements")
    return figure


def plot_action_maps(experience: Experience) -> Any:
    """Each action element against each observation element, or the most informative pairs."""
    actions, observations = experience.action_columns(), experience.observation_columns()
    if not observations:
        raise ValueError("observation: expected a numeric leaf that is not an image, got none")
    total, observations = len(actions) * len(observations), observations[:_MAX_PAIRS]
    pairs = [(a, o) for a in actions[: _MAX_PAIRS // len(observations)] for o in observations]
    if total > MAX_MAPS:
        pairs.sort(key=lambda pair: -measures.mutual_information(measures.joint_counts(*pair)))
    figure, panels = _grid(min(total, MAX_MAPS), 2 if total == 4 else 3, (3.6, 2.9))
    from matplotlib.colors import PowerNorm

    scale = PowerNorm(0.5, 0, 1)  # A policy that spreads over many bins would be all dark.
    for panel, (action, observation) in zip(panels, pairs, strict=False):
        counts = measures.joint_counts(action, observation)
        with np.errstate(invalid="ignore"):
            shares = np.ma.masked_invalid(counts / counts.sum(0))
        mesh = panel.pcolormesh(observation.edges, action.edges, shares, norm=scale)
        _label(panel.xaxis, observation)
        _label(panel.yaxis, action)
    figure.colorbar(mesh, ax=panels, label="Share of the column's steps", fraction=0.03, aspect=30)
    if total > MAX_MAPS:
        figure.suptitle(f"The {MAX_MAPS} most informative of {len(pairs)} pairs")
    return figure


def plot_divergences(policies: Mapping[str, Any], experience: Experience) -> Any:
    """The KL divergence between each pair of policies, on the observations of `experience`."""
    matrix = measures.divergences(list(policies.values()), experience)
    side = 3.5 + 0.5 * len(matrix)
    figure, (panel,) = _grid(1, 1, (side + 1.5, side))
    scale = np.log1p(np.ma.masked_invalid(matrix))
    image = panel.imshow(scale, cmap="Blues", vmin=0)
    names = [_text(name, 24) for name in policies]
    panel.set_xticks(range(len(names)), names, rotation=40, ha="right", rotation_mode="anchor")
    panel.set_yticks(range(len(names)), names)
    panel.set_title("KL(row \N{DOUBLE VERTICAL LINE} column), in nats")
    for (row, column), value in np.ndenumerate(matrix):
        dark = np.isfinite(value) and image.norm(np.log1p(value)) > 0.6
        label = f"{value:.0f}" if 100 <= value < 1e4 else f"{value:.2g}"
        panel.text(column, row, label, ha="center", va="center", color="w" if dark else "k", size=9)
    return figure


def plot_critic_estimates(agent: Any, experience: Experience) -> Any:
    """A SAC agent's Q values against the returns that its own policy went on to obtain."""
    estimates, returns = measures.estimates_and_returns(agent, experience)
    figure, (panel,) = _grid(1, 1, (5.5, 4.6))
    panel.scatter(returns, estimates, s=6, alpha=0.4, linewidths=0)
    panel.axline((returns.mean(),) * 2, slope=1, color="k", linewidth=1, label="Exactly right")
    bias = np.mean(estimates - returns)
    panel.set_title(
        f"The critics are {abs(bias):.3g} too {'high' if bias > 0 else 'low'} on average"
    )
    panel.set(xlabel="Discounted return obtained, with its entropy bonus", ylabel="Q value")
    panel.legend()
    return figure


def _aligned(curves: list[Curve]) -> tuple[np.ndarray, np.ndarray]:
    """The curves on shared steps, with NaN where one has not begun or has ended."""
    steps = np.unique(np.concatenate([curve.steps for curve in curves]))
    return steps, np.array([np.interp(steps, *curve, np.nan, np.nan) for curve in curves])


def _grid(count: int, columns: int, size: tuple[float, float]) -> tuple[Any, list[Any]]:
    try:
        from matplotlib.figure import Figure
    except ImportError as error:
        raise ImportError("figures need matplotlib: pip install matplotlib") from error
    columns = min(count, columns)
    rows = -(-count // columns)
    figure = Figure((size[0] * columns + 0.6, size[1] * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def _label(axis: Any, column: Column) -> None:
    axis.set_label_text(_text(column.name, 32))
    whole = np.all(np.diff(column.edges) == 1) and column.edges[0] % 1 == 0.5
    axis.get_major_locator().set_params(nbins=5, integer=bool(whole), min_n_ticks=1)


def _text(text: str, width: int) -> str:
    """A user's name as a label: wrapped, and never read as a formula."""
    printable = "".join(c if c.isprintable() else "?" for c in text)
    return "\n".join(textwrap.wrap(printable, width)[:3]).replace("$", r"\$")
