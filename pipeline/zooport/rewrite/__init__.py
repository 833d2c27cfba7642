"""The pattern engine that the passes and migrations of every format share."""

from zooport.rewrite.dialect import Dialect
from zooport.rewrite.engine import Journal, Rewriter, RuleError
from zooport.rewrite.match import Match, Replacement
from zooport.rewrite.pattern import Pattern, const, either, op, optional
from zooport.rewrite.rule import Rule, Sweep, dead_code, rule, sweep

__all__ = [
    "Dialect",
    "Journal",
    "Match",
    "Pattern",
    "Replacement",
    "Rewriter",
    "Rule",
    "RuleError",
    "Sweep",
    "const",
    "dead_code",
    "either",
    "op",
    "optional",
    "rule",
    "sweep",
]
