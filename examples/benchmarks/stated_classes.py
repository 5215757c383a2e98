"""Many-class problems as a user would state them, against the specialist tool for each.

    python stated_classes.py [--models multinomial] [--sets digits letter] [--patience 20]

Our time includes reading the statement and the certificate. The peers run at their default
tolerance, and their gap is the relative excess of their objective over our certified lower bound.
Where a peer was stopped, the speed-up is at least the one shown.
"""

import argparse
import multiprocessing
import resource
import time
import warnings
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
from harness import best_time, geometric_mean, load, print_table
from scipy.special import logsumexp
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import cvxclass as cc

SETS = ["digits", "dna", "satellite", "letter", "usps", "mnist5k"]


@dataclass
class CrammerSinger(cc.Formulation):
    """Without intercepts, which is the problem that LIBLINEAR solves."""

    multiclass = True

    def state(self, data):
        Y = np.eye(len(data.classes))[data.labels]
        w = cp.Variable((data.d, Y.shape[1]), name="w")
        F = data.X @ w
        losses = cp.max(F + 1 - Y, axis=1) - cp.sum(cp.multiply(Y, F), axis=1)
        return cc.Program(cp.Minimize(cp.sum_squares(w) / 2 + data.weight @ losses))


@dataclass
class Multinomial(cc.Formulation):
    multiclass = True

    def state(self, data):
        Y = np.eye(len(data.classes))[data.labels]
        w, b = cp.Variable((data.d, Y.shape[1]), name="w"), cp.Variable(Y.shape[1], name="b")
        F = data.X @ w + cp.outer(np.ones(data.n), b)
        losses = cp.log_sum_exp(F, axis=1) - cp.sum(cp.multiply(Y, F), axis=1)
        return cc.Program(cp.Minimize(cp.sum_squares(w) / 2 + data.weight @ losses))


#: Each model's formulation, its loss before the own score is subtracted, and its peers.
MODELS = {
    "crammer-singer": (
        CrammerSinger(),
        lambda F, Y: (F + 1 - Y).max(axis=1),
        {"LIBLINEAR": LinearSVC(multi_class="crammer_singer", fit_intercept=False, random_state=0)},
    ),
    "multinomial": (
        Multinomial(),
        lambda F, Y: logsumexp(F, axis=1),
        {
            solver: LogisticRegression(solver=solver, max_iter=10_000, random_state=0)
            for solver in ("lbfgs", "newton-cg", "newton-cholesky", "sag", "saga")
        },
    ),
}


def prepared(name):
    """Pixels in [0, 1] or [-1, 1], binary features as they are, and the others standardised."""
    X, y = load_digits(return_X_y=True) if name == "digits" else load(name)
    X = (X - X.mean(axis=0)) / X.std(axis=0) if name in ("letter", "satellite") else X / X.max()
    return np.ascontiguousarray(X), np.unique(y, return_inverse=True)[1]


def serve(connection):
    """Time the peers that are sent. It has a process of its own, so that one can be stopped."""
    warnings.simplefilter("ignore")
    while True:
        peer, X, y = connection.recv()
        connection.send(None)
        seconds = best_time(lambda peer=peer, X=X, y=y: peer.fit(X, y), seconds=0.3)
        connection.send((seconds, peer))


class Referee:
    """Times a peer, and gives up on it after some seconds."""

    process = None

    def time(self, peer, X, y, patience):
        if self.process is None:
            context = multiprocessing.get_context("spawn")
            self.connection, other = context.Pipe()
            self.process = context.Process(target=serve, args=(other,), daemon=True)
            self.process.start()
        self.connection.send((peer, X, y))
        self.connection.recv()
        if self.connection.poll(patience):
            return self.connection.recv()
        self.process.kill()
        self.process = None
        return patience, None


def compare(model, name, referee, patience):
    (form, loss, peers), (X, y) = MODELS[model], prepared(name)
    form.solve(X[:: len(y) // 300], y[:: len(y) // 300], solver="native")  # Loads compiled code.
    solutions = []
    ours = best_time(lambda: solutions.append(form.solve(X, y)), seconds=0.7)
    report, (seconds, fitted, fastest) = solutions[-1].report, (patience, None, next(iter(peers)))
    for label, peer in peers.items():
        # A peer is stopped once it can no longer be the fastest.
        found = referee.time(peer, X, y, patience if fitted is None else 0.4 + 2 * seconds)
        if found[1] is not None and found[0] < seconds:
            (seconds, fitted), fastest = found, label
    gap = "stopped"
    if fitted is not None:
        F, Y = fitted.decision_function(X), np.eye(y.max() + 1)[y]
        objective = (fitted.coef_**2).sum() / 2 + loss(F, Y).sum() - (F * Y).sum()
        gap = f"{objective / report.dual - 1:.0e}"
    shape = f"{len(y):,} x {X.shape[1]}, {y.max() + 1}"
    return name, shape, ours, f"{abs(report.gap):.0e}", fastest, float(seconds), gap, seconds / ours


def peak_memory(model):
    """The most megabytes that a process holds while it solves all 20,000 rows of letter."""
    X, y = (
        np.concatenate(parts) for parts in zip(load("letter"), load("letter", "_test"), strict=True)
    )
    start = time.perf_counter()
    MODELS[model][0].solve((X - X.mean(axis=0)) / X.std(axis=0), y)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"All of letter, {model}: {time.perf_counter() - start:.1f} s, {megabytes:.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--patience", type=float, default=15.0, help="seconds allowed to a peer")
    arguments, referee = parser.parse_args(), Referee()
    for model in arguments.models if "letter" in arguments.sets else ():
        peak_memory(model)
    for model in arguments.models:
        rows = [compare(model, name, referee, arguments.patience) for name in arguments.sets]
        header = [
            model,
            "rows x features, classes",
            "ours, s",
            "gap",
            "peer",
            "s",
            "gap",
            "speed-up",
        ]
        print_table(header, rows)
        print(f"Geometric mean: {geometric_mean([row[-1] for row in rows]):.2f}")


if __name__ == "__main__":
    main()
