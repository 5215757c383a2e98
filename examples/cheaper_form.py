"""When is the primal cheaper to solve, and when the dual?

The primal holds the N x d features, the dual the N x N inner products. The smaller one wins.
"""

import time

import numpy as np

import cvxclass as cc

random = np.random.default_rng(0)
print(f"{'N':>5} {'d':>5}  form    coefficients  seconds  optimum")
for n, d in [(500, 5), (50, 3000)]:
    X = random.normal(size=(n, d))
    y = X[:, 0] + random.normal(size=n) > 0
    problems = {
        "primal": cc.SoftMarginPrimal(C=1.0).program(X, y).problem,
        "dual": cc.WolfeDual(C=1.0, kernel=cc.Precomputed()).program(X @ X.T, y).problem,
    }
    size = {}
    for name, problem in problems.items():
        start = time.perf_counter()
        problem.solve(solver="CLARABEL")
        seconds = time.perf_counter() - start
        matrices = problem.get_problem_data("CLARABEL")[0]
        size[name] = matrices["A"].nnz + matrices["P"].nnz
        print(f"{n:5} {d:5}  {name:6}  {size[name]:12,}  {seconds:7.2f}  {problem.value:.6g}")

    assert np.isclose(problems["primal"].value, problems["dual"].value, rtol=1e-5)
    assert min(size, key=size.get) == ("primal" if n > d else "dual")

print("\nMany rows favour the primal. Many features, or a kernel, favour the dual.")
