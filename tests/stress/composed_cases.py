"""A random formulation for each seed, and its optimum by enumeration of the whole values.

The reference shares no code with the library. It declares no attributes and no integers: intervals
are plain constraints, and Clarabel solves the convex problem that each choice of values leaves.
"""

import itertools
import warnings
from dataclasses import dataclass, field, replace

import cvxpy as cp
import numpy as np
from composed_parts import (
    BEYOND_SOC,
    CONTINUOUS,
    DISCRETE,
    DOMAINS,
    LOSSES,
    NOT_COERCIVE,
    PENALTIES,
    RULES,
    SPARES,
    UNATTAINED,
)

import cvxclass as cc

ROLES = ("w", "b", "xi", "z", "spare")
CONSTRAINTS = ("margin", "slack", "link", "count", "rule 0", "rule 1", "w set", "b set", "spared")
#: Most of these mean something in a textbook, and must mean nothing here.
NAMES = "w b c a alpha beta xi mu rho theta lam z t u v s bias dual surplus slack".split()  # noqa: SIM905
#: With feature selection, |w| ≤ BIG_M z, and one z is 1 at most.
BIG_M = 100


@dataclass(frozen=True)
class Case:
    """``loss`` is one of LOSSES, or the hinge by "slack" or "nonneg slack", or a "hard" margin."""

    X: np.ndarray = field(repr=False)
    y: np.ndarray = field(repr=False)
    loss: str = "pos"
    penalty: str = "ridge"
    C: float = 1.0
    w: str = "free"
    b: str = "free"
    rules: tuple = ()
    selects: bool = False
    spare: str | None = None
    maximises: bool = False
    reverse: bool = False
    names: dict = field(default_factory=dict, repr=False)

    def name(self, role):
        return self.names.get(role, role.replace(" ", "_"))

    @property
    def domains(self):
        """By role, for every variable but the spare one."""
        found = {"w": DOMAINS[self.w], "b": DOMAINS[self.b]}
        if "slack" in self.loss:
            found["xi"] = DOMAINS["free" if self.loss == "slack" else "nonneg"]
        return found | ({"z": DOMAINS["boolean"]} if self.selects else {})

    def shape(self, role):
        return {"b": (), "xi": self.y.shape}.get(role, (2,))

    def statement(self, X, y, v):
        """The terms to minimise and the constraints by role, without the variables' domains."""
        m = cp.multiply(y, X @ v["w"] + v["b"])
        terms, constraints = [PENALTIES[self.penalty].stated(v["w"])], {}
        if self.loss in LOSSES:
            terms.append(self.C * LOSSES[self.loss].stated(m))
        elif self.loss == "hard":
            constraints["margin"] = m >= 1
        else:
            terms.append(self.C * cp.sum(v["xi"]))
            constraints["margin"] = m >= 1 - v["xi"]
        if self.loss == "slack":
            constraints["slack"] = v["xi"] >= 0
        if self.selects:
            constraints |= {"link": cp.abs(v["w"]) <= BIG_M * v["z"], "count": cp.sum(v["z"]) <= 1}
        constraints |= {f"rule {k}": RULES[r].stated(v["w"]) for k, r in enumerate(self.rules)}
        return terms, constraints

    def cost(self, point):
        """The objective as a minimum, in NumPy."""
        m, cost = self.y * (self.X @ point["w"] + point["b"]), PENALTIES[self.penalty].value
        if self.loss in LOSSES:
            return float(cost(point["w"]) + self.C * LOSSES[self.loss].value(m))
        return float(cost(point["w"]) + self.C * np.sum(point.get("xi", 0)))

    def violation(self, point):
        """The most by which a constraint or a domain is broken, in NumPy."""
        w, xi = point["w"], point.get("xi", 0.0)
        found = [domain.violation(point[role]) for role, domain in self.domains.items()]
        found += [RULES[rule].violation(w) for rule in self.rules]
        if self.loss not in LOSSES:
            found += [np.max(1 - xi - self.y * (self.X @ w + point["b"])), -np.min(xi)]
        if self.selects:
            found += [np.max(abs(w) - BIG_M * point["z"]), point["z"].sum() - 1]
        if self.spare:
            found.append(SPARES[self.spare].violation(point["spare"]))
        return float(np.max(found))


@dataclass
class Composed(cc.Formulation):
    """A case as a user would state it. If ``sided``, it takes the rows' signs from side data."""

    case: Case
    sided: bool = False

    def state(self, data):
        case, v, sets = self.case, {}, {}
        for role, domain in case.domains.items():
            v[role] = cp.Variable(
                (data.n,) if role == "xi" else case.shape(role),
                name=case.name(role),
                **domain.attributes(),
            )
            if domain.constraint:
                sets[f"{role} set"] = domain.constraint(v[role])
        if spare := SPARES.get(case.spare):
            t = cp.Variable(np.shape(spare.inside), name=case.name("spare"), **spare.attributes())
            sets["spared"] = spare.constraint(t)
        terms, constraints = case.statement(data.X, data.side if self.sided else data.y, v)
        step = -1 if case.reverse else 1
        total = sum(terms[::step])
        named = {case.name(role): c for role, c in list((constraints | sets).items())[::step]}
        return cc.Program(cp.Maximize(-total) if case.maximises else cp.Minimize(total), **named)

    def classifier(self, data, values):
        return cc.hyperplane(data, values[self.case.name("w")], values[self.case.name("b")])


def random_names(rng):
    return dict(zip(ROLES + CONSTRAINTS, rng.permutation(NAMES).tolist(), strict=False))


def make_case(seed):
    """Most cases that no installed mixed-integer solver takes are drawn again."""
    rng = np.random.default_rng([seed, 0])
    while True:
        case = random_case(rng)
        whole = case.selects or DISCRETE.keys() & {case.w, case.b, case.spare}
        if not (whole and BEYOND_SOC & {case.loss, case.spare, *case.rules}) or rng.random() < 0.1:
            return case


def random_case(rng):
    def pick(options, chance=1.0, otherwise=None):
        return list(options)[rng.integers(len(options))] if rng.random() < chance else otherwise

    n = rng.integers(4, 9)
    y = rng.permutation(np.r_[-1.0, 1.0, rng.choice([-1.0, 1.0], n - 2)])
    # Whole-numbered rows bring ties, duplicates and optima that are not unique.
    X = (rng.normal(size=(n, 2)) + pick([0, 0.7, 2]) * y[:, None]).round(pick([0, 2]))
    loss = pick([*LOSSES, "slack", "slack", "nonneg slack", "hard", "hard"])
    penalties = [p for p in PENALTIES if loss not in UNATTAINED or p not in NOT_COERCIVE]
    whole = pick(["w", "b", "z"], 0.4)
    return Case(
        X,
        y,
        loss,
        pick(penalties),
        C=pick([0.1, 1.0, 1.0, 20.0]),
        w=pick(DISCRETE) if whole == "w" else pick(CONTINUOUS, 0.5, "free"),
        b=pick(DISCRETE) if whole == "b" else pick(CONTINUOUS, 0.3, "free"),
        rules=tuple(rng.choice(list(RULES), pick([0, 0, 1, 1, 2]), replace=False).tolist()),
        selects=whole == "z",
        spare=pick(SPARES, 0.35),
        maximises=bool(rng.random() < 0.25),
        names=random_names(rng) if rng.random() < 0.5 else {},
    )


def restated(case, rng):
    """The same problem with other names and its rows, terms and constraints in another order."""
    order = rng.permutation(len(case.y))
    changes = {"X": case.X[order], "y": case.y[order], "reverse": not case.reverse}
    return replace(case, names=random_names(rng), **changes), order


def reference(case):
    """The least cost and a point that has it: inf if infeasible, −inf if unbounded, else NaN."""
    v = {role: cp.Variable(case.shape(role)) for role in case.domains}
    terms, named = case.statement(case.X, case.y, v)
    constraints, fixed, choices = list(named.values()), None, [()]
    for role, domain in case.domains.items():
        if domain.choices:
            fixed = cp.Parameter(v[role].shape)
            choices = itertools.product(domain.choices, repeat=fixed.size)
            constraints.append(v[role] == fixed)
        constraints += [v[role] >= domain.low] if domain.low > -np.inf else []
        constraints += [v[role] <= domain.high] if domain.high < np.inf else []
    problem, best = cp.Problem(cp.Minimize(sum(terms)), constraints), (np.inf, None)
    for choice in choices:
        if fixed is not None:
            fixed.value = np.reshape(choice, fixed.shape)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # The status and NumPy's own values decide below.
                problem.solve(solver="CLARABEL")
        except cp.SolverError:
            return np.nan, None
        if problem.status == cp.UNBOUNDED:
            return -np.inf, None
        if problem.status == cp.INFEASIBLE:
            continue
        if problem.status != cp.OPTIMAL:
            return np.nan, None
        point = {role: np.array(variable.value) for role, variable in v.items()}
        if case.spare:
            point["spare"] = np.array(SPARES[case.spare].inside, float)
        cost = case.cost(point)
        if case.violation(point) > 1e-6 or abs(cost - problem.value) > 1e-6 * (1 + abs(cost)):
            return np.nan, None
        best = min(best, (cost, point), key=lambda found: found[0])
    return best
