"""Runs one check on a range of random models: `python -m harness.campaign --help`."""

import argparse
import gc
import sys
import time
import traceback
from collections import Counter

import llvmlite.binding as llvm
from harness import identities, invariance
from harness.models import random_model

from ppl.jit import engine

CHECKS = {
    "identities": identities.check,
    "geweke": invariance.check_geweke,
    "balance": invariance.check_balance,
}


def _skip_optimisation():
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), 0, "pic", "small"
    )
    engine._host_machine, engine._optimise = lambda: machine, lambda module: None


def main():
    parser = argparse.ArgumentParser(description="Check the engine on random models.")
    parser.add_argument("check", choices=CHECKS)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("stop", type=int, help="the seed to stop before")
    parser.add_argument("--minutes", type=float, default=float("inf"), help="stop after this long")
    parser.add_argument("--unoptimised", action="store_true", help="compile faster, to slower code")
    options = parser.parse_args()
    if options.unoptimised:
        _skip_optimisation()
    gc.set_threshold(200_000)  # Emitting code makes many objects, and few cycles.
    deadline = time.monotonic() + 60 * options.minutes
    seen, p_values, failed, seed = Counter(), [], [], options.first
    while seed < options.stop and time.monotonic() < deadline:
        model = random_model(seed)
        try:
            outcome = CHECKS[options.check](model)
        except Exception:
            failed.append(seed)
            print(f"Seed {seed} fails:\n{model}\n{traceback.format_exc(-3)}", flush=True)
        else:
            seen += getattr(outcome, "seen", outcome)
            p_values += getattr(outcome, "p_values", [])
        seed += 1
        if seed % 25 == 0:
            print(f"next seed {seed}, {len(failed)} failed", file=sys.stderr, flush=True)
    for name, count in sorted(seen.items()):
        print(f"{count:7} {name}")
    if p_values:
        suspects = sum(p < invariance.SUSPECT for p in p_values)
        chance = invariance.SUSPECT * len(p_values)
        print(f"{len(p_values)} kernels, {suspects} retested; chance allows {chance:.1f}")
    print(f"Seeds {options.first} to {seed - 1}, {time.process_time():.0f} s; failed: {failed}")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
