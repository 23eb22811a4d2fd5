"""Which steps, on which blocks, in which order."""

from ppl.plan.explain import Explanation, explain
from ppl.plan.plan import Plan
from ppl.plan.planner import Forced, candidates, prepare

__all__ = ["Explanation", "Forced", "Plan", "candidates", "explain", "prepare"]
