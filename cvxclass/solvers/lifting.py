"""Exact solutions of integer linear systems, by Dixon's p-adic lifting.

Elimination in fractions multiplies long numbers n³ times. Lifting eliminates once, modulo a prime
that fits a machine word, and then finds the solution one digit of that prime at a time.
"""

from typing import Any

import numpy as np

#: Small enough that a sum of 2,000 products of two residues fits in int64.
PRIMES = (67_108_859, 67_108_837, 67_108_819)


def _reduced(matrix: Any, prime: int, width: int) -> tuple[Any, list[int]]:
    """The reduced row echelon form modulo a prime, with pivots in the first ``width`` columns."""
    rows, pivots = (matrix % prime).astype(np.int64), list[int]()
    for column in range(width):
        top = len(pivots)
        if not len(candidates := np.flatnonzero(rows[top:, column])):
            continue
        rows[[top, top + candidates[0]]] = rows[[top + candidates[0], top]]
        lead = rows[top] * pow(int(rows[top, column]), -1, prime) % prime
        rows = (rows - np.outer(rows[:, column], lead)) % prime
        rows[top] = lead
        pivots.append(column)
    return rows, pivots


def independent_columns(matrix: Any) -> list[int]:
    """Columns that are certainly independent, and almost surely as many as there can be."""
    return _reduced(matrix, PRIMES[0], matrix.shape[1])[1]


def solve_integers(matrix: Any, right: Any) -> tuple[Any, int]:
    """The solution of a non-singular system, as integers and their positive denominator."""
    n = len(matrix)
    for prime in PRIMES:
        rows, pivots = _reduced(np.hstack([matrix, np.eye(n, dtype=int)]), prime, n)
        if len(pivots) == n:
            break
    else:
        raise ZeroDivisionError("The matrix is singular.")
    inverse, product = rows[:, n:], _multiplier(matrix)
    solution, modulus, rest, steps = np.zeros(n, object), 1, right, 8
    # The answer is usually far shorter than Hadamard's bound, so it is tried at growing lengths.
    while True:
        digits = []
        for _ in range(steps):
            digits.append(inverse @ (rest % prime).astype(np.int64) % prime)
            rest = (rest - product(digits[-1])) // prime
        solution = solution + modulus * _joined(digits, prime)
        modulus *= prime**steps
        found = _as_fractions(solution, modulus)
        if found and np.array_equal(matrix @ found[0], right * found[1]):
            return found
        steps += steps // 2


def _multiplier(matrix: Any) -> Any:
    """The product with a vector of residues, computed in int64 on slices of the entries' bits."""
    bits, limbs, sign, rest = 26, [], np.sign(matrix), np.abs(matrix)
    while rest.any():
        limbs.append((sign * (rest & (2**bits - 1))).astype(np.int64))
        rest = rest >> bits
    stacked = np.array(limbs)
    places = np.array([1 << bits * k for k in range(len(limbs))], dtype=object)
    return lambda vector: places @ (stacked @ vector).astype(object)


def _joined(digits: list[Any], base: int) -> Any:
    if len(digits) == 1:
        return digits[0].astype(object)
    half = len(digits) // 2
    return _joined(digits[:half], base) + base**half * _joined(digits[half:], base)


def _as_fractions(residues: Any, modulus: int) -> tuple[Any, int] | None:
    """The short fractions that the residues stand for, if there are any."""
    bound, denominator = 1 << (modulus.bit_length() // 2 - 16), 1
    numerators = np.zeros(len(residues), object)
    for k, residue in enumerate(residues):
        previous, remainder, before, factor = modulus, residue * denominator % modulus, 0, 1
        while remainder > bound:
            quotient, rest = divmod(previous, remainder)
            previous, remainder = remainder, rest
            before, factor = factor, before - quotient * factor
        denominator *= abs(factor)
        if denominator > bound:
            return None
        if abs(factor) > 1:
            numerators *= abs(factor)
        numerators[k] = remainder if factor > 0 else -remainder
    return numerators, denominator
