"""Graphs of catalogue ops: checked once, planned for each input signature, and differentiated."""

from ops_core.graph.calls import GraphCall, run
from ops_core.graph.descriptor import describe
from ops_core.graph.model import Graph

__all__ = ["Graph", "GraphCall", "describe", "run"]
