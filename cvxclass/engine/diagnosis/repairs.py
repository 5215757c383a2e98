"""The mistakes that can be undone in the point itself: signs, factors and single parts."""

from collections.abc import Iterator

import numpy as np

from cvxclass.engine.diagnosis.trial import ByName, Repair, Trial

SYMBOLS = {"alpha": "α", "xi": "ξ"}
#: The parts that are linear in f.
OF_F = ("w", "c", "b")


def listed(names: list[str]) -> str:
    *first, last = (SYMBOLS.get(name, name) for name in names)
    return f"{', '.join(first)} and {last}" if first else last


def times(values: ByName, names: list[str], factor: float) -> ByName:
    return values | {name: factor * values[name] + 0.0 for name in names}


def signs(trial: Trial, given: ByName) -> Iterator[Repair]:
    """The point as it is, and with each usual mistake of sign undone."""
    start = _unsigned(trial, given) if trial.standard else Repair(trial, given)
    values = start.values
    yield start
    if (b := values.get("b")) is not None and b.any():
        cause = "f = w·x − b, where this problem has w·x + b"
        if not values.keys() & {"w", "c"}:
            cause += ", or with the labels swapped"
        yield start.then(f"b has the wrong sign, as with {cause}.", times(values, ["b"], -1))
    if values.keys() & {"w", "c"} and len(trial.data.classes) == 2:
        names, (minus, plus) = [k for k in OF_F if k in values], trial.data.classes.tolist()
        yield start.then(
            f"The labels are swapped, which negates {listed(names)}. Here class {plus!r} is +1 and "
            f"class {minus!r} is −1.",
            times(values, names, -1),
        )


def _unsigned(trial: Trial, values: ByName) -> Repair:
    """α and c = y α, each passed for the other."""
    start, y = Repair(trial, values), trial.data.spread(trial.data.y)

    def nonnegative(vector: np.ndarray) -> bool:
        return bool(vector.any() and vector.min() >= -1e-2 * vector.max())

    if (alpha := values.get("alpha")) is not None and not nonnegative(alpha):
        for factor, sentence in (
            (y, "alpha holds yα, as scikit-learn's dual_coef_ does. Multiply it by y."),
            (-y, "alpha holds −yα: the signed multipliers, with the labels swapped."),
            (-1.0, "α has the wrong sign, as from a Lagrangian that adds α (y f − 1)."),
        ):
            if nonnegative(factor * alpha):
                return start.then(sentence, values | {"alpha": factor * alpha + 0.0})
    if "c" in values and trial.form.hinge and nonnegative(values["c"]):
        return start.then("c holds α, not yα. Multiply it by y.", values | {"c": y * values["c"]})
    return start


def factors(start: Repair, names: dict[str, float]) -> Iterator[Repair]:
    """The point with some parts divided by a common factor. ``names`` are the usual factors."""
    values = start.values
    f: list[str] = [k for k in ("w", "c") if k in values]
    alpha = ["alpha"] * ("alpha" in values)
    b = ["b"] * bool(np.any(values.get("b", 0)))
    groups = [alpha, f, f + b, f + alpha, f + alpha + b]
    for k, group in enumerate(groups):
        if not group or group[0] == "b" or group in groups[:k]:
            continue
        if not (pair := start.trial.paired_with_optimum({group[0]: values[group[0]]})):
            continue
        own, best = pair[group[0]]
        # The optimal α need not be unique, but its sum is.
        along = np.ones_like(best) if group[0] == "alpha" else best
        factor = float(np.vdot(along, own) / np.vdot(along, best))
        if not 0 < abs(factor) < np.inf or abs(factor - 1) < 0.02:
            continue
        subject = listed(group) + (" is" if len(group) == 1 else " are")
        close = [(k, v) for k, v in names.items() if abs(factor / v - 1) < 2e-3]
        usual, factor = close[0] if close else (None, factor)
        text = f"{factor:.6g}" if usual in (None, f"{factor:g}") else f"{usual} = {factor:.6g}"
        sentence = f"{subject} {text} times the optimal value{'s' * (len(group) > 1)}."
        if factor == -1:
            sentence = f"{listed(group)} ha{'ve' if len(group) > 1 else 's'} the wrong sign."
        elif group == ["alpha"] and usual == "2λ":
            sentence += " These are the mean loss's multipliers β, and alpha takes β/(2λ)."
        elif group[0] == "w" and abs(np.linalg.norm(own) - 1) < 1e-3:
            sentence += " w was scaled to ‖w‖ = 1, but the margins y f = 1 fix its length."
        yield start.then(sentence, times(values, group, 1 / factor), fitted=usual is None)


def usual_factors(trial: Trial) -> dict[str, float]:
    """The factors by which textbooks' objectives differ."""
    n = float(trial.data.weight.sum())
    names = {"-1": -1.0, "2": 2.0, "0.5": 0.5}
    if trial.standard and hasattr(trial.form, "lam"):
        names["2λ"] = trial.form.objective_scale()
    return names | {"N": n, "1/N": 1 / n, "2N": 2 * n, "1/(2N)": 0.5 / n}


def recomputed(start: Repair) -> Iterator[Repair]:
    """The point as it is, and without parts that follow from the rest and so share its mistake."""
    yield start
    values = start.values
    groups = [["xi"], ["b"], ["b", "xi"]]
    if not start.words and "alpha" in values and values.keys() & {"w", "c"}:
        groups += [["alpha"], ["w"]]
    for group in groups:
        if values.keys() >= set(group):
            rest = {name: value for name, value in values.items() if name not in group}
            fit = "does not go" if len(group) == 1 else "do not go"
            sentence = f"{listed(group)} {fit} with {listed(list(rest))}. {_REMEDIES[group[0]]}"
            yield start.then(sentence, rest)


_REMEDIES = {
    "xi": "Use ξ = max(0, 1 − y f).",
    "b": "Use the b that minimises the loss. For the hinge, y f = 1 on any row with 0 < α < C.",
    "alpha": "Use the optimal multipliers, which check finds if alpha is left out.",
    "w": "Use w = Σ α y x.",
}
