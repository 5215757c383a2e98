"""Models, kernels, classes and numbers as a figure's titles and legends name them."""

import dataclasses
import inspect
import os
import re
from collections.abc import Iterable
from typing import Any

from cvxclass.core.parameters import Parameters, is_number
from cvxclass.kernels.base import Kernel

#: A title gives at most this many parameters.
MAX_PARAMETERS = 4
_SYMBOLS = {"lam": "λ", "nu": "ν", "gamma": "γ", "tau": "τ", "epsilon": "ε", "coef0": "c₀"}
# The names that splitting at capitals would get wrong.
_NAMES = {
    "CrammerSinger": "Crammer–Singer SVM",
    "NuSVM": "ν-SVM",
    "ZeroOneSVM": "0/1 SVM",
    "SVCCV": "Tuned SVC",
    "RBF": "Gaussian",
}
_COMMON_NOUNS = ("Linear", "Polynomial", "Tanh", "Precomputed", "Clipped")


def short(text: Any, limit: int = 28) -> str:
    """A user's label on one line of bounded length."""
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))
    return text if len(text) <= limit else text[: limit - 1] + "…"


def distinct(labels: Iterable[Any], limit: int = 28) -> list[str]:
    """Labels of about this length. Those that begin alike keep the part in which they differ."""
    whole = [short(label, 10_000) for label in labels]
    names = [short(text, limit) for text in whole]
    for name in {name for name in names if names.count(name) > 1}:
        alike = [k for k, other in enumerate(names) if other == name]
        shared = os.path.commonprefix([whole[k] for k in alike])  # noqa: RUF071
        start = len(re.sub(r"([^\W_]{1,6}[ _-])?[^\W_]{0,8}$", "", shared))
        for k in alike:
            names[k] = f"{shared[: limit // 3]}…{short(whole[k][start:], limit)}"
    return [f"{name} ({k + 1})" if names.count(name) > 1 else name for k, name in enumerate(names)]


def number(value: float, digits: int = 3) -> str:
    """A number to so many digits, written in full from 0.0001 to a million."""
    rounded = float(f"{value + 0.0:.{digits}g}")
    text = f"{rounded:.{max(digits, 6)}g}".replace("inf", "∞")
    return re.sub(r"e\+?(-?)0*", r"e\1", text).replace("-", "−")


def name_of(thing: Any) -> str:
    """A formulation, estimator or kernel in words, as in "Wolfe dual, C = 5"."""
    thing = getattr(thing, "best_estimator_", thing)
    if hasattr(thing, "named_steps"):
        steps = [step for _, step in thing.steps if not isinstance(step, str | None)]
        return " → ".join([*map(_class_name, steps[:-1]), name_of(steps[-1])])
    details = [words for item in _settings(thing).items() if (words := _setting(*item))]
    if not isinstance(thing, Kernel):
        return ", ".join([_class_name(thing), *details[:MAX_PARAMETERS]])
    name = _class_name(thing).removesuffix(" kernel")
    name = "kernel function" if name == "Kernel function" else f"{name} kernel"
    name = name[0].lower() + name[1:] if name.split()[0] in _COMMON_NOUNS else name
    return f"{name} ({', '.join(details)})" if details else name


def _class_name(thing: Any) -> str:
    name = type(thing).__name__
    first, *rest = re.findall(r"[A-Z]+\d*(?![a-z])|[A-Z]?[^A-Z_]+", name) or [name]
    return _NAMES.get(name) or " ".join([first, *(w if w.isupper() else w.lower() for w in rest)])


def _settings(thing: Any) -> dict[str, Any]:
    """The parameters to show: a problem's own, and those of an estimator that were changed."""
    if isinstance(thing, Parameters):
        return {f.name: getattr(thing, f.name) for f in dataclasses.fields(thing) if f.repr}
    if not hasattr(thing, "get_params"):
        return {}
    defaults = inspect.signature(type(thing)).parameters
    return {
        name: value
        for name, value in thing.get_params(deep=False).items()
        if name in ("C", "kernel")
        or (name in defaults and repr(value) != repr(defaults[name].default))
    }


def _setting(name: str, value: Any) -> str:
    """One parameter in words, or nothing if it is usual or no single value."""
    words = name.removeprefix("fit_").replace("_", " ")
    if isinstance(value, bool):
        return ("" if value else "no intercept") if words == "intercept" else words * value
    if isinstance(value, Parameters):
        return "" if type(value).__name__ == "Linear" else name_of(value)
    if is_number(value):
        return f"{_SYMBOLS.get(name, words)} = {number(value, 4)}"
    if isinstance(value, str):
        return (
            f"{short(value)} {words}" if name in ("loss", "kernel") else f"{words} {short(value)}"
        )
    return f"{words} {short(value.__name__)}" if inspect.isfunction(value) else ""
