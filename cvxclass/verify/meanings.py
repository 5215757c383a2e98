"""Plain words for the facts, conditions and solving stages that a report lists."""

#: By formula. ``{}`` stands for the constraint or variable that a condition is named after.
CONDITIONS = {
    "y f ≥ 1": "no row is inside the margin",
    "α < C ⇒ y f ≥ 1": "only α = C allows a slack",
    "α > 0 ⇒ y f ≤ 1": "α is 0 beyond the margin",
    "α ≥ 0": "no multiplier is negative",
    "α ≤ C": "no multiplier exceeds C",
    "Σ α y = 0": "the classes have equal Σ α",
    "w = Σ α y x": "the multipliers give w",
    "ξ = (1 − y f)₊": "each slack is the hinge",
    "α = 2C (1 − y f)": "α is the slope of the loss",
    "(P − D) / P = 0": "primal P equals dual D",
    "gap + floor ≈ 0": "rounding hides no gap",
    "holds": "the constraint is met",
    "{} ≥ 0": "no multiplier is negative",
    "{} × slack = 0": "one of the two is 0",
    "∂L/∂{} ∋ 0": "the Lagrangian L is flat",
}
#: By label.
FACTS = {
    "distance": "w* is the optimum",
    "rounding floor": "the error to expect from float64",
    "suboptimality": "how far the objective is from the optimum",
    "multipliers": "free: 0 < α < C; bounded: α = C; degenerate: 0 or C although y f = 1",
}
#: By words that a stage contains.
STAGES = {
    "in units of": "the solver was given X divided by this unit",
    "exact finish: moved": "it solves the KKT equations; a row moves if α joins or leaves 0 or C",
    "finished on the active set": "solved again, with the tight constraints as equations",
    "SMO": "sequential minimal optimisation",
}


def meaning_of(name: str, formula: str) -> str | None:
    """Words for a condition, unless its formula is words already."""
    subject = name.rpartition(" ")[0]
    general = formula.replace(subject, "{}") if subject else formula
    return CONDITIONS.get(formula) or CONDITIONS.get(general)


def explained(label: str, text: str, width: int) -> list[tuple[str, str]]:
    """A fact or a stage with its meaning in brackets, which goes below it if the line is full."""
    meaning = FACTS.get(label)
    if label in ("", "found by"):
        meaning = next((words for term, words in STAGES.items() if term in text), None)
    if meaning is None:
        return [(label, text)]
    both = f"{text} ({meaning})"
    return [(label, both)] if len(both) <= width else [(label, text), ("", f"({meaning})")]
