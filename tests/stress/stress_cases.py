"""Seeded hard inputs. A case is plain data, and depends on nothing but its seed."""

from dataclasses import dataclass, field

import numpy as np
import scipy.sparse as sp

FAMILIES = {"form": 0.42, "SVC": 0.3, "Classifier": 0.04, "variant": 0.06, "statistics": 0.18}
#: These take a share of the other families' seeds, all but the variants'.
FURTHER = {"SVCCV": 0.2, "path": 0.25, "leave_one_out": 0.25, "Fisher": 0.2, "ZeroOneSVM": 0.1}
FURTHER_SHARE = 0.12
VARIANTS = [
    "SquaredHinge", "Logistic", "L1SVM", "RobustSVM", "NuSVM", "MaxMargin", "NearestPoints",
    "CrammerSinger", "RKHS squared",
]  # fmt: skip
KERNELS = {
    "linear": 0.38, "rbf": 0.28, "poly": 0.18, "precomputed": 0.06, "laplace": 0.04,
    "tanh": 0.03, "clipped tanh": 0.03,
}  # fmt: skip
#: The share of cases with 600 to 3,000 rows, where the solvers for large problems take over.
LARGE = 0.025


@dataclass
class Case:
    seed: int
    family: str
    #: What the library is given, in any dtype and layout, and the same numbers in float64.
    X: object
    values: np.ndarray
    y: np.ndarray
    weight: np.ndarray | None
    model: str = ""
    kernel: dict = field(default_factory=lambda: {"name": "linear"})
    C: float = 1.0
    fit_intercept: bool = True
    options: dict = field(default_factory=dict)
    #: If not zero, the fit starts from the answer at this multiple of C.
    warm: float = 0.0
    #: Whether to fit twice, and compare the bits.
    repeat: bool = False
    traits: list = field(default_factory=list)
    #: Whether a solution is saved, loaded and audited.
    saved: bool = False
    #: What else a family needs: folds, a grid, or where to look.
    plan: dict = field(default_factory=dict)

    @property
    def weights(self):
        return np.ones(len(self.y)) if self.weight is None else self.weight

    @property
    def classes(self):
        return np.unique(self.y[self.weights > 0])

    def __str__(self):
        return (
            f"seed {self.seed}: {self.family} {self.model} {self.values.shape}, "
            f"{len(set(self.y))} classes, C={self.C:.3g}, b={self.fit_intercept}, {self.kernel}, "
            f"{self.options}, warm={self.warm}, saved={self.saved}; {', '.join(self.traits)}"
        )


def pick(rng, choices):
    """One of a list, or of a dict's keys with its values for probabilities."""
    shares = list(choices.values()) if isinstance(choices, dict) else None
    return list(choices)[rng.choice(len(choices), p=shares)]


def decades(rng, low, high, size=None):
    return 10.0 ** rng.uniform(low, high, size)


def family_of(seed):
    """A seed's family, and its two random streams. The further families draw on the second."""
    rng, second = np.random.default_rng(seed), np.random.default_rng([seed, 1])
    family = pick(rng, FAMILIES)
    further = family != "variant" and second.random() > 1 - FURTHER_SHARE
    return pick(second, FURTHER) if further else family, rng, second


def make_case(seed):
    family, rng, second = family_of(seed)
    if family in FURTHER:
        return _further_case(second, seed, family)
    model = pick(rng, {"variant": VARIANTS, "statistics": STATISTICS}.get(family, FORMS))
    large = family not in ("variant", "Classifier") and rng.random() < LARGE
    n = int(600 * 5 ** (rng.random() ** 2)) if large else int(3 * 22 ** rng.random())
    n = int(rng.integers(70, 400)) if family == "SVC" and not large and rng.random() < 0.06 else n
    d = int(rng.integers(15, 80)) if rng.random() < 0.12 else int(1 + 9 * rng.random() ** 2)
    many = family in ("SVC", "Classifier", "statistics") or model == "CrammerSinger"
    k = min(n, pick(rng, [2, 2, 3, 4, 7] if family == "SVC" else [2, 3, 4])) if many else 2
    case = _on_hard_rows(rng, seed, family, model, n, d, k)
    (_set_statistics if family == "statistics" else _set_margin)(rng, case, large)
    case.saved = family == "form" and second.random() < 0.15
    return case


def _on_hard_rows(rng, seed, family, model, n, d, k):
    traits = []
    values, labels = _rows(rng, n, d, k, traits)
    X = _stored(rng, _in_units(rng, values, traits), traits)
    values = np.array(X.toarray() if sp.issparse(X) else X, float)
    names = pick(rng, [np.arange(k), 2 * np.arange(k) - 1.0, np.array(list("abcdefg"))])
    case = Case(seed, family, X, values, names[labels], _weights(rng, labels, traits), model)
    case.traits, case.repeat = traits, rng.random() < 0.2
    return case


FORMS = ["primal", "dual", "rkhs"]
STATISTICS = ["LDA", "QDA", "NearestMean", "Fisher", "PCA"]
MODELS = {
    "leave_one_out": {
        "primal": 0.2, "dual": 0.15, "rkhs": 0.15, "SVC": 0.12, "RKHS squared": 0.2, "LDA": 0.18,
    },
    "Fisher": {"kernel": 0.5, "neighbours": 0.3, "kernel, neighbours": 0.1, "kernel, cost": 0.1},
}  # fmt: skip


def _rows(rng, n, d, k, traits):
    def sometimes(share, trait):
        chosen = rng.random() < share
        traits.extend([trait] * chosen)
        return chosen

    shares = decades(rng, -2.5, 0, k) if sometimes(0.25, "imbalance") else np.ones(k)
    labels = rng.permutation(np.r_[np.arange(k), rng.choice(k, n - k, p=shares / shares.sum())])
    distance = pick(rng, [0, 0.5, 2, 2, 6, 20])
    values = rng.normal(size=(n, d)) + distance / d**0.5 * rng.normal(size=(k, d))[labels]
    if sometimes(0.15, "lattice"):
        values = np.round(values)
    if sometimes(0.12, "zeros"):
        values *= rng.random((n, d)) < pick(rng, [0.06, 0.4])
    if d > 1 and sometimes(0.1, "redundant column"):
        values[:, -1] = pick(rng, [values[:, 0], 1.0, 0.0])
    if sometimes(0.05, "outlier"):
        values[rng.integers(n)] *= decades(rng, 1, 4)
    if sometimes(0.2, "repeats"):
        for row in rng.integers(n, size=n // 2):
            values[row] = values[rng.choice(np.flatnonzero(labels == labels[row]))]
    if sometimes(0.12, "conflicts"):
        values[rng.integers(n, size=1 + n // 10)] = values[rng.integers(n, size=1 + n // 10)]
    return values, labels


def _in_units(rng, values, traits):
    d, kind = values.shape[1], pick(rng, {"unit": 0.4, "common": 0.35, "each": 0.25})
    if rng.random() < 0.2:
        offset = decades(rng, 0, 8)
        values = values + offset * rng.normal(size=d) * (rng.random(d) < 0.7)
        traits.append(f"offset {offset:.0e}")
    reach = pick(rng, [2, 4, 8])
    scale = {"unit": 1.0, "common": decades(rng, -8, 8), "each": decades(rng, -reach, reach, d)}
    traits.append(f"scales {np.min(scale[kind]):.0e} to {np.max(scale[kind]):.0e}")
    return values * scale[kind]


def _stored(rng, values, traits):
    dtype = pick(rng, {"float64": 0.75, "float32": 0.15, "int64": 0.1})
    fits = 1 < np.abs(values).max() < 1e15
    X = values.astype(dtype) if dtype != "int64" or fits else values
    layouts = {
        "C": np.ascontiguousarray,
        "Fortran": np.asfortranarray,
        "strided": lambda A: np.repeat(A, 2, axis=1)[:, ::2],
        "reversed": lambda A: A[::-1].copy()[::-1],
        "big-endian": lambda A: A.astype(A.dtype.newbyteorder(">")),
        "CSR": sp.csr_array,
        "CSC": sp.csc_matrix,
    }
    layout = pick(rng, ["CSR", "CSC", "C"] if "zeros" in traits else ["C", "C", *layouts])
    traits.append(f"{X.dtype} {layout}")
    return layouts[layout](X)


def _weights(rng, labels, traits):
    n, kind = len(labels), pick(rng, {None: 0.65, "counts": 0.2, "spread": 0.15})
    if kind is None:
        return None
    traits.append(f"weights: {kind}")
    weight = rng.integers(1, 4, n) * 1.0 if kind == "counts" else decades(rng, -3, 3, n)
    dropped = rng.random(n) < 0.2
    dropped[np.unique(labels, return_index=True)[1]] = False
    return weight * ~dropped


def _kernel(rng, case, name):
    values = case.values
    spread = values.var(axis=0).sum() if name in ("rbf", "laplace") else (values**2).sum(1).mean()
    gamma = decades(rng, -2, 2) / spread if spread and rng.random() < 0.9 else 1.0
    if name == "poly":
        degree, coef0 = int(rng.integers(1, 5)), pick(rng, {1.0: 0.6, 0.0: 0.3, -1.0: 0.1})
        return {"name": name, "gamma": gamma, "degree": degree, "coef0": coef0}
    if name == "precomputed":
        rows = values.astype(pick(rng, [np.float64, np.float64, np.float32]))
        rows = rows if np.abs(rows).max() < 1e15 else values
        case.X = rows @ rows.T
    return {"name": name, "gamma": gamma, "coef0": pick(rng, [0.0, -1.0])}


def _set_cost(rng, case):
    case.C = pick(rng, [decades(rng, -8, 10), decades(rng, -2, 3)])
    case.fit_intercept = bool(rng.random() < 0.75)


def _set_margin(rng, case, large):
    _set_cost(rng, case)
    if case.family == "variant":
        case.fit_intercept |= case.model in ("NuSVM", "NearestPoints")
        if case.model != "L1SVM" and rng.random() < 0.35:
            case.kernel = _kernel(rng, case, pick(rng, [*KERNELS][1:] + ["rbf", "poly"] * 3))
        if case.model != "RKHS squared" and rng.random() < 0.15:
            case.traits.append("automatic dual")
        return
    if rng.random() < 0.15:
        case.C, case.model = np.inf, "dual" if case.model == "rkhs" else case.model
    case.kernel = _kernel(rng, case, pick(rng, ["linear", "rbf", "poly"] if large else KERNELS))
    routes = {"native": 0.4, None: 0.25, "CLARABEL": 0.2, "OSQP": 0.15}
    solver = pick(rng, ["native", None] if large else routes)
    case.options = {"solver": solver, "n_jobs": pick(rng, [1, 1, 2, None])}
    if case.family != "form":
        case.options["multiclass"] = pick(rng, ["ovo", "ovr", "tournament"])
    if case.family == "SVC":
        through_form = len(case.y) < 70 and rng.random() < 0.06
        case.options |= {"form": case.model} if through_form else {"solver": None}
        case.options["class_weight"] = pick(rng, [None, None, None, "balanced"])
    if case.family != "Classifier":
        case.options["cache_size"] = pick(rng, [200, 200, 200, 5, 0.5])
        if case.options["solver"] in (None, "native") and rng.random() < 0.15:
            case.warm = pick(rng, [1.0, 0.01, 0.5, 100.0])


def _set_statistics(rng, case, large):
    if case.model == "PCA":
        case.weight = None
        case.options = {"n_components": int(rng.integers(1, min(case.values.shape) + 1))}
        return
    case.options = {"shrinkage": pick(rng, [None, None, None, "auto", 0.1])}
    if case.model == "Fisher":
        case.options["solver"] = pick(rng, ["whitening", "eigen"])
    else:
        case.options["priors"] = pick(rng, [None, "uniform"])


def _further_case(rng, seed, family):
    model = pick(rng, MODELS.get(family, [""]))
    d = int(rng.integers(15, 80)) if rng.random() < 0.12 else int(1 + 9 * rng.random() ** 2)
    n = int(rng.integers(70, 300)) if rng.random() < 0.04 else int(4 * 16 ** rng.random())
    n = int(rng.integers(3, 10)) if family == "ZeroOneSVM" else n
    many = family in ("SVCCV", "Fisher") or model in ("SVC", "LDA")
    k = min(n - 1, pick(rng, [2, 2, 3, 4])) if many else 2
    # These are refitted once per row, or judged in decimals.
    n = min(n, 30 if model == "SVC" else 65) if model in ("SVC", "RKHS squared") else n
    case = _on_hard_rows(rng, seed, family, model, n, d, k)
    if model == "LDA":
        _set_statistics(rng, case, False)
    elif family == "Fisher":
        _set_fisher(rng, case, k)
    else:
        _set_cost(rng, case)
        case.kernel = _kernel(rng, case, pick(rng, KERNELS))
        case.saved = family in ("path", "ZeroOneSVM") and rng.random() < 0.15
    if family == "SVCCV":
        _set_search(rng, case)
    elif family == "path":
        case.options = {"C_min": pick(rng, [0.0, 0.0, case.C * decades(rng, -6, -0.1)])}
    elif family == "leave_one_out" and model != "LDA":
        case.options = {"n_jobs": pick(rng, [1, 2]), "cache_size": pick(rng, [200, 200, 0.01])}
        case.C = np.inf if model in ("primal", "dual", "SVC") and rng.random() < 0.15 else case.C
    return case


def _set_search(rng, case):
    n, count = len(case.y), int(rng.integers(2, 4))
    fold = rng.permutation(n) % count
    # Two classes are in every training set. The others may be missing from one.
    fold[np.unique(case.y, return_index=True)[1][:2]] = -1
    tests = [np.flatnonzero(fold == k) for k in range(count)]
    case.plan["folds"] = [(np.setdiff1d(range(n), test), test) for test in tests if len(test)]
    if case.weight is not None and not case.weight[fold >= 0].any():
        case.weight[fold >= 0] = 1.0
    lower = np.maximum(case.C * decades(rng, -6, 0, rng.integers(4)), 1e-8)
    case.plan["Cs"] = rng.permutation([case.C, *lower]).tolist()
    if case.kernel["name"] in ("rbf", "poly", "tanh"):
        gamma = case.kernel["gamma"]
        case.plan["gammas"] = pick(rng, [[gamma], [gamma, gamma / 10], [gamma, "scale"]])
    case.options = {
        "multiclass": pick(rng, ["ovo", "ovr", "tournament"]),
        "class_weight": pick(rng, [None, None, None, "balanced"]),
        "n_jobs": pick(rng, [1, 1, 2, None]),
        "cache_size": pick(rng, [2000, 2000, 0.01]),
    }


def _set_fisher(rng, case, k):
    case.options = {
        "shrinkage": pick(rng, [None, None, None, "auto", 0.1]),
        "solver": pick(rng, ["whitening", "eigen"]),
    }
    if "kernel" in case.model:
        others = [name for name in KERNELS if name != "linear"]
        case.kernel = _kernel(rng, case, pick(rng, [*others, "rbf", "rbf", "poly", "poly"]))
    if "neighbours" in case.model:
        case.options["n_neighbors"] = pick(rng, [1, 2, 3, 10])
    if "cost" in case.model:
        case.options["cost"] = decades(rng, -2, 2, (k, k)).round(2).tolist()
    if case.model == "neighbours":
        case.options["n_components"] = int(rng.integers(1, case.values.shape[1] + 1))
