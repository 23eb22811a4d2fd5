"""The steps of one sweep."""

from __future__ import annotations

from dataclasses import dataclass

from ppl.graph import Graph
from ppl.steps.step import Step


@dataclass(frozen=True, eq=False)
class Plan:
    """`graph` is the model as written. The steps may work on a cheaper form of its factors."""

    graph: Graph
    steps: tuple[Step, ...]
    name: str
    last_resort: bool = False  # worth a trial only if the plans before it mix badly
    needs_normal: bool = False  # worth a trial only if its block is close to normal
    verdict: str = ""  # how it fared against other plans
