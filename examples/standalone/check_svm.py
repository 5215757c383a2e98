"""Check a saved standard SVM against its data, without cvxclass.

    python check_svm.py model.cvxclass data.npz     # arrays X, y and, if there were any, weight

For any α with 0 ≤ α ≤ C and Σ α y = 0, and any classifier f(x) = w·φ(x) + b, weak duality gives

    D = Σ α − ½‖Σ α y φ(x)‖²  ≤  the optimum  ≤  P = ½‖w‖² + Σ C max(0, 1 − y f(x)).

The file supplies f and α. P and D are computed here, and f is optimal to within P − D.
"""

import json
import math
import sys
from itertools import combinations_with_replacement

import numpy as np
from scipy.sparse import csr_array, issparse
from scipy.spatial.distance import cdist

TOL = 1e-6  # The most that the relative gap and its rounding error may add up to.
EPS = 4 * np.finfo(float).eps  # The relative error allowed for one sum.


def require(holds, problem):
    if not holds:
        raise ValueError(f"Cannot check this file: {problem}.")


def read(path):
    """The file's JSON document, with its arrays and special numbers in their places."""

    def decode(item):
        if "array" in item:
            return archive[item["array"]]
        if "indptr" in item:
            parts = item["data"], item["indices"], item["indptr"]
            return csr_array(parts, item["shape"]).toarray()
        if "fraction" in item:
            return item["fraction"][0] / item["fraction"][1]
        return float(item["float"]) if "float" in item else item.get("objects", item)

    with np.load(path, allow_pickle=False) as archive:
        return json.loads(archive["solution.json"], object_hook=decode)


def monomials(X, degree, gamma, coef0):
    """φ(x) for the kernel (gamma x·z + coef0)^degree, by the multinomial theorem."""
    base = np.c_[np.full((len(X), int(coef0 > 0)), math.sqrt(coef0)), math.sqrt(gamma) * X]
    columns = []
    for term in combinations_with_replacement(range(base.shape[1]), degree):
        repeats = math.prod(math.factorial(term.count(k)) for k in set(term))
        columns.append(math.sqrt(math.factorial(degree) / repeats) * base[:, term].prod(axis=1))
    return np.column_stack(columns)


def evaluate(f, name, p, X, rows, a):
    """On the rows: w·φ(x), ‖w‖², ‖Σ a φ(x)‖², and the rounding error of P − D."""
    require(name != "Polynomial" or p["coef0"] >= 0, "coef0 is negative")
    require(name not in ("Polynomial", "RBF") or p["gamma"] > 0, "gamma is not positive")
    if (name, f["kind"]) in (("Linear", "linear"), ("Polynomial", "monomials")):
        Z = X[rows] if name == "Linear" else monomials(X[rows], p["degree"], p["gamma"], p["coef0"])
        # Monomials were rounded before the centre was taken away.
        size, Z, w = abs(Z), Z - (0 if f["centre"] is None else f["centre"]), f["weights"]
        error = EPS * abs(a) @ (abs(Z) if name == "Linear" else size)
        return Z @ w, w @ w, np.sum((a @ Z) ** 2), error @ (abs(w) + error)
    if (name, f["kind"]) == ("Precomputed", "precomputed"):
        support, both = f["columns"], np.union1d(rows, f["columns"])
        K = X[np.ix_(both, both)]
        noise = EPS * len(K) * abs(K).max()
        require(abs(K - K.T).max() <= noise, "the Gram matrix is not symmetric")
        require(np.linalg.eigvalsh(K)[0] >= -noise, "the Gram matrix is indefinite")
        K, cross, own = X[np.ix_(rows, rows)], X[np.ix_(rows, support)], X[np.ix_(support, support)]
    else:
        require(name in ("RBF", "Polynomial") and f["kind"] == "kernel", f"its kernel is {name}")
        require(name == "RBF" or f["origin"] is None, "only an RBF kernel takes an origin")

        def kernel(A, B):
            if name == "RBF":
                return np.exp(-p["gamma"] * cdist(A, B, "sqeuclidean"))
            return (p["gamma"] * A @ B.T + p["coef0"]) ** p["degree"]

        X, support = X[rows] - (0 if f["origin"] is None else f["origin"]), f["support_vectors"]
        K, cross, own = kernel(X, X), kernel(X, support), kernel(support, support)
    c = f["coefficients"]
    size = abs(a) @ np.sqrt(abs(K.diagonal())) + abs(c) @ np.sqrt(abs(own.diagonal()))
    return cross @ c, c @ own @ c, a @ K @ a, EPS * (size / 2) ** 2


def check(path, X, y, weight=None):
    """Whether the saved classifier is optimal, then P and D. What it cannot read raises."""
    saved, X, y = read(path), np.asarray(X.toarray() if issparse(X) else X, float), np.ravel(y)
    require((saved["format"], saved["version"]) == ("cvxclass solution", 1), "it is not format 1")
    form, p = saved["formulation"].get("type"), saved["formulation"]["parameters"]
    known = form in ("HardMarginPrimal", "SoftMarginPrimal", "WolfeDual", "RKHS")
    require(known and p.get("loss", "hinge") == "hinge", "it is not a standard SVM")
    require("standardization" not in saved["inputs"], "its rows were standardised")
    weight = np.ones(len(y)) if weight is None else np.asarray(weight, float)
    rows, classes, f = np.flatnonzero(weight > 0), saved["classes"], saved["function"]
    require(np.array_equal(rows, saved["training"]["rows"]), "it was trained on other rows")
    require(np.isin(y[rows], classes[:2]).all(), "it was trained on other classes")
    y, b, kernel = np.where(y[rows] == classes[1], 1.0, -1.0), f["offset"], p["kernel"] or {}
    require(p["fit_intercept"] or (b == 0 and f.get("centre") is None), "it should have no b")

    # The RKHS form is the SVM at C = 1/(2λN), with its objective multiplied by 2λ.
    scale = 2 * p["lam"] if form == "RKHS" else 1
    C = weight[rows] * (1 / (scale * weight.sum()) if form == "RKHS" else p.get("C", np.inf))
    require((C > 0).all(), "C is not positive")
    alpha = np.clip(saved["values"]["alpha"], 0, C)
    if p["fit_intercept"]:  # Scale the heavier class down, so that Σ α y = 0.
        totals = np.where(y > 0, alpha[y > 0].sum(), alpha[y < 0].sum())
        alpha = alpha * totals.min() / np.maximum(totals, 1e-300)

    name, settings = kernel.get("type") if kernel else "Linear", kernel.get("parameters")
    scores, norm, implied, rounding = evaluate(f, name, settings, X, rows, y * alpha)
    margin, D = y * (scores + b), alpha.sum() - implied / 2
    P = norm / 2 + C[margin < 1] @ (1 - margin[margin < 1]) + 0 * margin.sum()  # NaN stays NaN.
    if margin.min() > 1 - TOL:  # f/min(margin) has no loss, and predicts just as f does.
        P = min(P, norm / 2 / margin.min() ** 2)
    error = abs(P - D) + rounding + EPS * abs(b) * alpha.sum()
    as_claimed = abs(saved["objective"] - scale * P) <= TOL * scale * P
    return bool(error <= TOL * P < np.inf and as_claimed), scale * P, scale * D


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    data = np.load(sys.argv[2], allow_pickle=False)
    ok, P, D = check(sys.argv[1], data["X"], data["y"], data.get("weight"))
    print("OPTIMAL" if ok else "NOT CERTIFIED", f"primal {P:.9g}, dual {D:.9g}", sep=": ")
    sys.exit(not ok)
