"""A tree and data to a checked graphical model, made of statements and not of scalars."""

from ppl.graph.build import build
from ppl.graph.definitions import (
    Application,
    ArrayDraw,
    Check,
    Definition,
    Draw,
    Factor,
    Formula,
    Reduction,
    ScalarDraw,
    evaluate_in_turn,
    node_densities,
    selected,
)
from ppl.graph.graph import Graph, cells_read, rows_reading
from ppl.graph.table import Column, Leaf, Link, Pick, Read, Table, leaves, nodes, reads, rewrite

__all__ = [
    "Application",
    "ArrayDraw",
    "Check",
    "Column",
    "Definition",
    "Draw",
    "Factor",
    "Formula",
    "Graph",
    "Leaf",
    "Link",
    "Pick",
    "Read",
    "Reduction",
    "ScalarDraw",
    "Table",
    "build",
    "cells_read",
    "evaluate_in_turn",
    "leaves",
    "node_densities",
    "nodes",
    "reads",
    "rewrite",
    "rows_reading",
    "selected",
]
