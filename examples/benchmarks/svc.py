"""cc.SVC beside its peers, with the certificate included in every time.

    python examples/benchmarks/svc.py [PART ...]

The parts are the functions in PARTS; by default all of them run, which takes about ten minutes.
"""

import sys
import warnings

import numpy as np
from harness import best_time, geometric_mean, intel_svc, load, print_table
from sklearn.datasets import load_breast_cancer, load_digits, make_moons
from sklearn.preprocessing import scale
from sklearn.svm import SVC, LinearSVC

import cvxclass as cc

IntelSVC = intel_svc()
SETTINGS = {"C": 10, "cache_size": 2000}


def prepared(name, rows=None, binary=True):
    """A reference set as people would use it. Many classes become two, odd against even."""
    X, y = load(name)
    y = np.unique(y, return_inverse=True)[1]
    if name in ("svmguide1", "spam"):
        X = scale(X)
    X = X.toarray() if name == "a9a" else X / 255 if name.startswith("mnist") else X
    return X[:rows], y[:rows] % 2 if binary else y[:rows]


def timed_fit(model, X, y):
    return best_time(lambda: model.fit(X, y))


def peer_gap(peer, model, X, y):
    """A two-class peer's relative gap, by the same certificate."""
    if len(model.classes_) > 2:
        return ""
    form = model.solutions_[0].formulation
    if isinstance(peer, LinearSVC):
        # Its intercept is penalised: it is the weight of a constant feature.
        form = cc.SoftMarginPrimal(form.C, fit_intercept=False)
        return form.check(np.c_[X, np.ones(len(y))], y, w=np.r_[peer.coef_[0], peer.intercept_]).gap
    alpha, coefficients = np.zeros(len(y)), peer.dual_coef_
    alpha[peer.support_] = abs(
        coefficients.toarray() if hasattr(coefficients, "nnz") else coefficients
    )
    return form.check(X, y, alpha=alpha, b=peer.intercept_[0]).gap


def table(title, rows):
    """Print rows of (case, our time, peer, its time, our gap, its gap) with their ratios."""
    ratios = []

    def lines():
        for case, mine, peer, theirs, *gaps in rows:
            ratios.append(theirs / mine)
            gaps = [gap if isinstance(gap, str) else f"{abs(gap):.0e}" for gap in gaps]
            times = [f"{1e3 * t:,.{2 if t < 0.01 else 0}f}" for t in (mine, theirs)]
            yield case, times[0], peer, times[1], f"{ratios[-1]:.1f}", *gaps

    print_table([title, "cvxclass, ms", "peer", "peer, ms", "ratio", "our gap", "its gap"], lines())
    print(f"\nGeometric mean {geometric_mean(ratios):.1f}, least {min(ratios):.1f}.")


def against(peers, case, X, y, model):
    """A row of a table: the model's fit, which must be certified, against the fastest peer's."""
    seconds = timed_fit(model, X, y)
    assert model.kkt().ok
    times = {name: timed_fit(peer, X, y) for name, peer in peers.items()}
    name = min(times, key=times.get)
    return case, seconds, name, times[name], model.kkt().gap, peer_gap(peers[name], model, X, y)


def rbf_parts(title, cases, binary):
    predictions = []

    def fits():
        for name, rows in cases:
            X, y = prepared(name, rows, binary)
            peers = {"oneDAL": IntelSVC(**SETTINGS)} if IntelSVC else {}
            # On the largest sets LIBSVM takes minutes.
            if not peers or X.size < 2_000_000:
                peers["LIBSVM"] = SVC(**SETTINGS)
            case = f"{name} {len(y):,} x {X.shape[1]}"
            model, new = cc.SVC(**SETTINGS), X[:10_000]
            yield against(peers, case, X, y, model)
            times = {k: best_time(lambda p=p, new=new: p.predict(new)) for k, p in peers.items()}
            best = min(times, key=times.get)
            seconds = best_time(lambda model=model, new=new: model.predict(new))
            predictions.append((case, seconds, best, times[best], "", ""))

    table(f"RBF fit, {title}", fits())
    table(f"RBF prediction, {title}", predictions)


def two():
    names = ["svmguide1", "dna", "spam", "satellite", "usps", "letter", "a9a"]
    rbf_parts("two classes", [*((name, None) for name in names), ("mnist", 20_000)], True)


def many():
    names = ["vowel", "satellite", "usps", "letter", "mnist"]
    rbf_parts("many classes", [(name, None) for name in names], False)


def linear():
    def cases():
        for name in [
            "svmguide1",
            "dna",
            "spam",
            "satellite",
            "usps",
            "letter",
            "a9a",
            "mnist5k",
            "mnist",
        ]:
            X, y = prepared(name)
            yield name, scale(X) if name in ("satellite", "letter") else X, y

    peers = {"LIBLINEAR": LinearSVC(loss="hinge", random_state=0)}
    rows = (
        against(peers, f"{n} {len(y):,} x {X.shape[1]}", X, y, cc.SVC(kernel="linear"))
        for n, X, y in cases()
    )
    table("Linear fit, dense", rows)


def wide():
    peers = {"LIBSVM": SVC(kernel="linear", cache_size=2000)}
    names = ["leukemia", "colon", "sms_spam", "a9a"]
    table(
        "Linear fit, sparse or wide",
        (against(peers, n, *load(n), cc.SVC(kernel="linear")) for n in names),
    )


def small():
    cancer, digits = load_breast_cancer(return_X_y=True), load_digits(return_X_y=True)
    sets = {"breast cancer": (scale(cancer[0]), cancer[1]), "heart_scale": load("heart_scale")}
    sets |= {"sonar": load("sonar"), "moons": make_moons(500, noise=0.3, random_state=0)}
    sets |= {"ionosphere": load("ionosphere"), "digits, 10 classes": digits}

    def rows():
        for name, (X, y) in sets.items():
            order = np.random.default_rng(0).permutation(len(y))
            for part in (order[:100], order[:500]):
                for kernel in ("rbf", "linear"):
                    case = f"{name}, {len(part)} rows, {kernel}"
                    yield against(
                        {"LIBSVM": SVC(kernel=kernel)},
                        case,
                        X[part],
                        y[part],
                        cc.SVC(kernel=kernel),
                    )

    measured = list(rows())
    table("Small fits", measured)
    print(f"At worst {1e3 * max(row[1] - row[3] for row in measured):.2f} ms slower.")


def awkward_cases():
    rng = np.random.default_rng(0)
    spam, guide, satellite = prepared("spam"), prepared("svmguide1"), prepared("satellite")
    for degree in (2, 3):
        settings = {"kernel": "poly", "degree": degree, "coef0": 1}
        yield f"spam, degree {degree}", *spam, settings
        yield f"svmguide1, degree {degree}", *guide, settings
    yield "usps, degree 3", *prepared("usps"), {"kernel": "poly"}
    yield "spam unscaled", *load("spam"), {}
    yield "spam unscaled, gamma 1/57", *load("spam"), {"gamma": "auto"}
    yield "svmguide1 unscaled, gamma 1/4", *load("svmguide1"), {"gamma": "auto"}
    yield (
        "breast cancer unscaled, linear",
        *load_breast_cancer(return_X_y=True),
        {"kernel": "linear"},
    )
    for d in (2, 3):
        y = rng.random(10_000) < 0.05
        X = rng.normal(size=(10_000, d)) + y[:, None]
        yield f"5% positives, 10,000 x {d}", X, y, {"C": 10}
        yield f"5% positives, 10,000 x {d}, linear", X, y, {"kernel": "linear"}
    repeats = rng.choice(rng.permutation(len(spam[1]))[:500], 5_000)
    yield "500 rows of spam, each about 10 times", spam[0][repeats], spam[1][repeats], {"C": 10}
    for C in (1e-3, 1e-1, 1e3, 1e5):
        yield f"svmguide1, C = {C:g}", *guide, {"C": C}
        yield f"satellite, C = {C:g}", *satellite, {"C": C}
        yield f"spam, C = {C:g}", *spam, {"C": C}


def awkward():
    rows = (
        against(
            {"LIBSVM": SVC(cache_size=2000, **settings)},
            case,
            X,
            y,
            cc.SVC(cache_size=2000, **settings),
        )
        for case, X, y, settings in awkward_cases()
    )
    table("Awkward problems", rows)


def by_hand():
    import cvxpy as cp

    def hand_written(X, y):
        sign, alpha = 2.0 * y - 1, cp.Variable(len(y))
        Q = np.outer(sign, sign) * cc.RBF(1 / (X.shape[1] * X.var()))(X)
        objective = cp.Maximize(cp.sum(alpha) - cp.quad_form(alpha, cp.psd_wrap(Q)) / 2)
        cp.Problem(objective, [alpha >= 0, alpha <= SETTINGS["C"], sign @ alpha == 0]).solve()

    def rows():
        for name in ("spam", "dna", "letter"):
            X, y = prepared(name)
            part = np.random.default_rng(0).permutation(len(y))[:2000]
            X, y = X[part], y[part]
            model = cc.SVC(**SETTINGS)
            seconds = timed_fit(model, X, y)
            theirs = best_time(lambda X=X, y=y: hand_written(X, y))
            yield name, seconds, "CVXPY", theirs, model.kkt().gap, ""

    table("RBF fit, 2,000 rows", rows())


PARTS = {f.__name__: f for f in (two, many, linear, wide, small, awkward, by_hand)}

if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Liblinear failed to converge")
    cc.SVC().fit(*prepared("svmguide1"))  # Compiles, on a first run.
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
