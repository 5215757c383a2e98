"""What changes with the parameters: the exact path, and the scores of a search."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from cvxclass.analysis.path import Path
from cvxclass.core.arrays import Floats
from cvxclass.core.parameters import is_number, require_choice
from cvxclass.plot import style
from cvxclass.plot.labels import class_keys, label
from cvxclass.plot.words import distinct, name_of, number, short

#: By default a path of up to this many rows shows their multipliers, and a longer one counts.
FEW_ROWS = 20
MAX_PATH_LINES = 60
MAX_TUNING_LINES = 12


def path(solutions: Path, *, show: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw the SVM at every C, with C on the lower axis and λ = 1/(2CN) on the upper.

    Parameters
    ----------
    solutions
        What ``cc.path`` returned.
    show
        ``"multipliers"`` draws α/C for each row, or a sample of 60. ``"counts"`` draws how many
        multipliers are zero, free and bounded, and the training errors at each breakpoint. By
        default, multipliers for up to 20 rows.
    ax
        Where to draw. By default, a new figure.

    Examples
    --------
    >>> import cvxclass as cc
    >>> cc.plot.path(cc.path([[0], [1], [3], [4]], [-1, -1, 1, 1])).get_title()
    'Path on 4 rows, linear kernel: 3 breakpoints'
    """
    if not isinstance(solutions, Path):
        raise ValueError(
            f"path takes what cc.path(X, y) returns, not this {type(solutions).__name__}."
        )
    require_choice("show", show, (None, "multipliers", "counts"))
    ax, data, kinks = style.axes(ax), solutions.data, solutions.breakpoints
    high = min(solutions.C_max, 10 * kinks[-1]) if len(kinks) else solutions.C_max
    low = solutions.C_min or (kinks[0] / 3 if len(kinks) else high / 100)
    ax.set(xscale="log", xlim=(low, high))
    if show == "multipliers" or (show is None and data.n <= FEW_ROWS):
        keys, name = _draw_multipliers(ax, solutions, np.geomspace(low, high, 300))
    else:
        keys, name = _draw_counts(ax, solutions, low), "rows"
    n = float(data.weight.sum())

    def other_scale(value: Any) -> Any:
        return 1 / (2 * n * np.maximum(value, 1e-300))

    upper = ax.secondary_xaxis("top", functions=(other_scale, other_scale))
    upper.set_xlabel("λ = 1/(2CN)", **style.AS_TEXT)
    count = f"{len(kinks):,} breakpoint{'s' * (len(kinks) != 1)}"
    title = f"Path on {data.n:,} rows, {name_of(data.kernel)}: {count}"
    return label(ax, title, "C", name, keys)


def _draw_multipliers(ax: Axes, solutions: Path, costs: Floats) -> tuple[list[Artist], str]:
    data, kinks = solutions.data, solutions.breakpoints
    costs = np.union1d(costs, kinks[:: len(kinks) // 500 + 1])
    chosen = np.random.default_rng(0).permutation(data.n)[:MAX_PATH_LINES]
    shares = solutions.alpha(costs)[:, data.rows[chosen]] / np.outer(costs, data.weight[chosen])
    keys: list[Artist] = []
    for k, entry in enumerate(class_keys(data.classes.tolist(), signed=True)):
        look = style.series(k, linewidth=1.2)
        style.plot(ax, costs, shares[:, data.labels[chosen] == k], **look)
        keys.append(style.key(str(entry.get_label()), **look))
    ticks: dict[str, Any] = {"marker": "|", "color": style.ink(), "label": "breakpoint"}
    keys += style.plot(ax, kinks, np.full(len(kinks), -0.05), linestyle="none", **ticks)
    ax.set_ylim(-0.09, 1.05)
    return keys, "α / C" + f", for a sample of {len(chosen)} rows" * (len(chosen) < data.n)


def _draw_counts(ax: Axes, solutions: Path, low: float) -> list[Artist]:
    table = solutions.to_frame()
    costs = np.r_[low, table["C"].to_numpy()[1:]]
    bands = [
        ("bounded", "α = C", style.tint(style.ORANGE, 0.6)),
        ("free", "0 < α < C", style.BLUE),
        ("zero", "α = 0", style.tint(style.GREY, 0.13)),
    ]
    columns, names, shades = zip(*bands, strict=True)
    heights = table[list(columns)].to_numpy(dtype=float).T
    keys: list[Artist] = [*ax.stackplot(costs, heights, labels=names, colors=shades, step="post")]
    # Errors also change between breakpoints, so no line joins the counts.
    errors: dict[str, Any] = {"color": style.ink(), "markersize": 4, "label": "training errors"}
    keys += style.plot(ax, table["C"], table["errors"], ".", **errors)
    ax.set_ylim(0, solutions.data.n)
    return keys


def tuning(search: Any, *, parameter: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw the validation score against one parameter, with a line per setting of the others.

    The band around the best line is one standard deviation over the folds. Of more than twelve
    lines, the best twelve are drawn.

    Parameters
    ----------
    search
        A fitted ``SVCCV``, or any of scikit-learn's searches, such as ``GridSearchCV``.
    parameter
        The one on the horizontal axis. By default C or lam, else the numeric one with most values.
    ax
        Where to draw. By default, a new figure.

    Examples
    --------
    >>> import cvxclass as cc
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.model_selection import GridSearchCV
    >>> search = GridSearchCV(cc.SVC(), {"C": [0.1, 1, 10]}).fit(*load_iris(return_X_y=True))
    >>> cc.plot.tuning(search).get_xlabel()
    'C'
    """
    settings, means, deviations = _scores(search)
    across = _horizontal(settings, parameter)
    varied = [name for name in _names(settings) if len({repr(s.get(name)) for s in settings}) > 1]
    lines: dict[str, list[int]] = {}
    for k, setting in enumerate(settings):
        if across in setting:
            others = [name for name in varied if name != across and name in setting]
            lines.setdefault(_words(setting, others), []).append(k)
    x = np.array([setting.get(across, np.nan) for setting in settings], float)
    ranking = np.nan_to_num(means, nan=-np.inf)
    best = int(getattr(search, "best_index_", ranking.argmax()))
    kept = sorted(lines, key=lambda name: -ranking[lines[name]].max())[:MAX_TUNING_LINES]
    names = dict(zip(kept, distinct(kept, 40), strict=True))
    ax, keys, bands = style.axes(ax), [], []
    for k, name in enumerate(name for name in lines if name in kept):
        order = sorted(lines[name], key=lambda at: x[at])
        look = style.series(k, markersize=5) | style.marks(k)
        text = names[name] or "mean over the folds"
        keys += style.plot(ax, x[order], means[order], label=f" {text}", **look)
        if best in order:
            band = means[order] - deviations[order], means[order] + deviations[order]
            shade = style.tint(style.colour(k), 0.15)
            bands = [ax.fill_between(x[order], *band, color=shade, label="±1 standard deviation")]
    ring = {"markersize": 15, "markerfacecolor": "none", "color": style.ink(), "label": "best"}
    extras = [*style.plot(ax, x[best], means[best], "o", **ring), *bands]
    if np.nanmin(x) > 0 and np.nanmax(x) > 20 * np.nanmin(x):
        ax.set_xscale("log")
    chosen = _words(settings[best], varied or [across])
    title = f"Best score {number(means[best], 4)}, at {chosen}"
    title += f"\nthe best {len(kept)} of {len(lines):,} lines" * (len(kept) < len(lines))
    scoring = getattr(search, "scoring", None)
    score = f"validation score ({scoring})" if isinstance(scoring, str) else "validation score"
    return label(ax, title, short(_last(across)), score, keys + extras)


def _scores(search: Any) -> tuple[list[dict[str, Any]], Floats, Floats]:
    if (results := getattr(search, "cv_results_", None)) is None:
        raise ValueError(
            f"This {type(search).__name__} has no cv_results_. Pass a fitted cc.SVCCV or "
            "GridSearchCV."
        )
    metric = "score" if "mean_test_score" in results else search.refit
    if f"mean_test_{metric}" not in results:
        raise ValueError("The search has several scores. Name the one that counts in its refit=.")
    means, deviations = (np.asarray(results[f"{kind}_test_{metric}"]) for kind in ("mean", "std"))
    return list(results["params"]), means, deviations


def _names(settings: list[dict[str, Any]]) -> list[str]:
    return list(dict.fromkeys(name for setting in settings for name in setting))


def _horizontal(settings: list[dict[str, Any]], wanted: str | None) -> str:
    values = {name: [s[name] for s in settings if name in s] for name in _names(settings)}
    counts = {name: len(set(found)) for name, found in values.items() if all(map(is_number, found))}
    if matches := [name for name in counts if wanted in (None, name, _last(name))]:
        return max(matches, key=lambda n: (counts[n] > 1, _last(n) in ("C", "lam"), counts[n]))
    if not counts:
        raise ValueError("The search has no numeric parameter. Search over one, such as C.")
    raise ValueError(f"parameter must be one of the numeric ones, {list(counts)}, not {wanted!r}.")


def _last(name: str) -> str:
    """A parameter's name without the steps of its pipeline."""
    return name.rpartition("__")[2]


def _words(setting: dict[str, Any], names: list[str]) -> str:
    shown = ((_last(name), setting[name]) for name in names if name in setting)
    return ", ".join(f"{k} = {_value(v)}" for k, v in shown)


def _value(value: Any) -> str:
    if isinstance(value, float):
        return number(value)
    return name_of(value) if hasattr(value, "get_params") else short(value, 60)
