"""The long stress run: ``python tests/stress/run.py --cases 10000``, or ``--seed N`` to replay."""

import argparse
import sys
import time
from collections import Counter

from stress_cases import FAMILIES, FURTHER, family_of, make_case
from stress_trials import FAILURES, MOST_REFUSED, is_refusal, trial


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=1000, help="how many seeds to run")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--seed", type=int, nargs="+", help="replay these seeds, and describe them")
    parser.add_argument("--family", nargs="+", choices=FAMILIES | FURTHER, help="only these")
    parser.add_argument("--seconds", type=float, default=60, help="CPU time that counts as a hang")
    arguments = parser.parse_args()
    counts = Counter()
    for seed in arguments.seed or range(arguments.first, arguments.first + arguments.cases):
        if arguments.family and family_of(seed)[0] not in arguments.family:
            continue
        case, started = make_case(seed), time.process_time()
        outcome = trial(case, arguments.seconds)
        counts[outcome.name, outcome.kind] += 1
        seconds = time.process_time() - started
        if arguments.seed or outcome.name in FAILURES or seconds > 3:
            print(f"{' | '.join(outcome)} | {seconds:.1f} s\n    {case}", flush=True)
    print(f"\n{counts.total():,} cases in {time.process_time():.0f} CPU seconds")
    for name in sorted({name for name, _ in counts}):
        kinds = {kind: count for (other, kind), count in sorted(counts.items()) if other == name}
        print(f"{sum(kinds.values()):7,}  {name}")
        print(*(f"{count:14,}  {kind}" for kind, count in kinds.items()), sep="\n")
    refused = sum(count for (name, _), count in counts.items() if is_refusal(name)) / counts.total()
    print(f"{refused:.2%} were refused")
    too_many = refused >= MOST_REFUSED and counts.total() >= 5_000
    return too_many or any(name in FAILURES for name, _ in counts)


if __name__ == "__main__":
    sys.exit(main())
