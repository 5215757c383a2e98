"""Formulations with an RBF kernel, written by a user and passed to solve(), beside their peers.

    python examples/benchmarks/stated_kernel.py [nu] [one_class] [losses] [large] [NAME ...]

By default all parts run, which takes about four minutes, nearly all of it in the peers. A
NAME, such as spam or logistic, keeps only that data set or that loss. Our times include reading the
statement and the certificate. Peers run at their default tolerance.
"""

import resource
import sys
import time
from dataclasses import dataclass, field

import cvxpy as cp
import numpy as np
from harness import best_time, geometric_mean, load, print_table
from scipy.special import entr
from sklearn.preprocessing import scale
from sklearn.svm import NuSVC, OneClassSVM

import cvxclass as cc

C, TAU, CACHE = 10.0, 0.3, 2000
#: ν for each set: the share of rows that a well-tuned SVM keeps as support vectors, roughly.
NU = {"svmguide1": 0.1, "dna": 0.2, "spam": 0.2, "satellite": 0.2, "usps": 0.1, "letter": 0.2}


@dataclass
class Nu(cc.Formulation):
    nu: float
    kernel: object = field(default_factory=cc.RBF)

    def state(self, data):
        w, b, rho = cp.Variable(data.d, name="w"), cp.Variable(name="b"), cp.Variable(name="rho")
        xi = cp.Variable(data.n, name="xi")
        return cc.Program(
            cp.Minimize(cp.sum_squares(w) / 2 - self.nu * rho + cp.sum(xi) / data.n),
            alpha=cp.multiply(data.y, data.X @ w + b) >= rho - xi,
            mu=xi >= 0,
            sign=rho >= 0,
        )


#: For each loss of the margin m: its statement; and its part of the dual objective, as a function
#: of s = α / C, with the bounds on s.
LOSSES = {
    "squared_hinge": (lambda m: cp.square(cp.pos(1 - m)), lambda s: s - s**2 / 4, 0, None),
    "huber": (lambda m: cp.huber(cp.pos(1 - m), 0.5), lambda s: s - s**2 / 4, 0, 1),
    "pinball": (lambda m: cp.maximum(1 - m, TAU * (m - 1)), lambda s: s, -TAU, 1),
    "logistic": (lambda m: cp.logistic(-m), lambda s: entropy(s) + entropy(1 - s), 0, 1),
}


def entropy(s):
    return entr(s) if isinstance(s, np.ndarray) else cp.entr(s)


@dataclass
class WithLoss(cc.Formulation):
    loss: str
    kernel: object = field(default_factory=cc.RBF)

    def state(self, data):
        w, b = cp.Variable(data.d, name="w"), cp.Variable(name="b")
        losses = LOSSES[self.loss][0](cp.multiply(data.y, data.X @ w + b))
        return cc.Program(cp.Minimize(cp.sum_squares(w) / 2 + C * cp.sum(losses)))


def prepared(name, rows=None):
    """X, y = ±1 and the kernel of gamma="scale". Many classes become two, odd against even."""
    X, y = load(name)
    X = scale(X) if name in ("svmguide1", "spam") else X.toarray() if name == "a9a" else X
    part = np.random.default_rng(0).permutation(len(y))[:rows]
    X, y = X[part], 2.0 * (np.unique(y, return_inverse=True)[1][part] % 2) - 1
    return X, y, cc.RBF(1 / (X.shape[1] * X.var()))


def chosen(names):
    """Those of the names that were asked for, or else all of them."""
    return [name for name in names if name in sys.argv] or list(names)


def ours(form, X, y):
    """The best time of solve(), and the certified gap."""
    report = form.solve(X, y, cache_size=CACHE).kkt()
    assert report.ok
    return best_time(lambda: form.solve(X, y, cache_size=CACHE)), report.gap


def table(title, rows):
    """Print rows of (case, our time, our gap, peer, its time, its gap) with their ratios."""
    ratios = []

    def lines():
        for case, mine, gap, peer, theirs, its_gap in rows:
            ratios.append(theirs / mine)
            times = [f"{1e3 * seconds:,.0f}" for seconds in (mine, theirs)]
            gaps = [f"{abs(value):.0e}" for value in (gap, its_gap)]
            yield case, times[0], peer, times[1], f"{ratios[-1]:.1f}", *gaps

    print_table([title, "cvxclass, ms", "peer", "peer, ms", "ratio", "our gap", "its gap"], lines())
    print(f"\nGeometric mean {geometric_mean(ratios):.1f}, least {min(ratios):.1f}.")


def nu():
    """NuSVM (target: 3 times the faster of LIBSVM and oneDAL, in geometric mean)."""
    peers = {"LIBSVM": NuSVC}
    try:
        from sklearnex.svm import NuSVC as IntelNuSVC

        peers["oneDAL"] = IntelNuSVC
    except ImportError:
        print('oneDAL is missing, so LIBSVM is the only peer: pip install ".[benchmark]"')

    def peer_gap(peer, X, y, kernel):
        # The peers divide α, w and b by ρ, and Σ α = ν says by how much.
        c, support = peer.dual_coef_[0], peer.support_
        rho = peer.nu / np.abs(c).sum()
        f = rho * np.concatenate([kernel(part, X[support]) @ c for part in np.array_split(X, 20)])
        half = rho * c @ f[support] / 2
        slack = np.maximum(rho - y * (f + rho * peer.intercept_[0]), 0)
        return (2 * half - peer.nu * rho + slack.mean()) / half

    def rows():
        for name in chosen(NU):
            X, y, kernel = prepared(name)
            models = {
                k: p(nu=NU[name], gamma=kernel.gamma, cache_size=CACHE) for k, p in peers.items()
            }
            times = {k: best_time(lambda m=m, X=X, y=y: m.fit(X, y)) for k, m in models.items()}
            best, case = (
                min(times, key=times.get),
                f"{name} {len(y):,} x {X.shape[1]}, ν = {NU[name]}",
            )
            its_gap = peer_gap(models[best], X, y, kernel)
            yield case, *ours(Nu(NU[name], kernel), X, y), best, times[best], its_gap

    table("NuSVM, RBF", rows())


def one_class():
    """cc.OneClassSVM (target: twice LIBSVM). Its gap is the excess of its dual objective."""

    def rows():
        for name in chosen(NU):
            X, _, kernel = prepared(name)
            form = cc.OneClassSVM(NU[name], kernel)
            peer = OneClassSVM(nu=NU[name], gamma=kernel.gamma, cache_size=CACHE)
            theirs = best_time(lambda peer=peer, X=X: peer.fit(X))
            a = peer.dual_coef_[0] / peer.dual_coef_.sum()
            reached = a @ kernel(X[peer.support_]) @ a / 2
            its_gap = reached / -form.solve(X).objective - 1
            yield name, *ours(form, X, None), "LIBSVM", theirs, its_gap

    table("OneClassSVM, RBF", rows())


def by_hand(loss, X, y, kernel):
    """The time and gap of the dual in CVXPY, which is quicker there than the primal."""
    primal_part, dual_part, low, high = LOSSES[loss]
    start, s = time.perf_counter(), cp.Variable(len(y))
    Q = np.outer(y, y) * kernel(X)
    objective = cp.sum(dual_part(s)) - C * cp.quad_form(s, cp.psd_wrap(Q)) / 2
    rules = [y @ s == 0, s >= low] + ([] if high is None else [s <= high])
    problem = cp.Problem(cp.Maximize(objective), rules)
    problem.solve()
    seconds, s = time.perf_counter() - start, np.clip(s.value, low, high)
    m = C * Q @ s
    primal = s @ m / 2 + primal_part(m + y * rules[0].dual_value).value.sum()
    return problem.solver_stats.solver_name, seconds, 1 - (dual_part(s).sum() - s @ m / 2) / primal


def losses():
    """Four losses on 2,000 rows (target: each 100 times hand-written CVXPY)."""

    def rows():
        for name in chosen(["spam", "letter"]):
            X, y, kernel = prepared(name, 2_000)
            for loss in chosen(LOSSES):
                mine = ours(WithLoss(loss, kernel), X, y)
                yield f"{name}, {loss}", *mine, *by_hand(loss, X, y, kernel)

    table("RBF, 2,000 rows", rows())


def large():
    """The same losses on 20,000 rows of letter, with the default cache (target: within 4 GB)."""
    (X, y), (X_test, y_test) = load("letter"), load("letter", "_test")
    X, y = np.vstack([X, X_test]), np.unique(np.r_[y, y_test], return_inverse=True)[1] % 2
    kernel = cc.RBF(1 / (X.shape[1] * X.var()))

    def rows():
        for loss in chosen(LOSSES):
            start = time.perf_counter()
            report = WithLoss(loss, kernel).solve(X, y).kkt()
            assert report.ok
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            gigabytes = peak / 2 ** (30 if sys.platform == "darwin" else 20)
            yield loss, time.perf_counter() - start, f"{abs(report.gap):.0e}", gigabytes

    print_table([f"RBF, {len(y):,} rows", "seconds", "gap", "peak memory so far, GB"], rows())


# The peak memory is the process's, so the large problems go first.
PARTS = {part.__name__: part for part in (large, nu, one_class, losses)}

if __name__ == "__main__":
    X, y, kernel = prepared("svmguide1")
    Nu(0.1, kernel).solve(X, y)  # Compiles, on a first run.
    for part in chosen(PARTS):
        print(f"\n{PARTS[part].__doc__}")
        PARTS[part]()
