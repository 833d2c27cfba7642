"""The pattern engine that the passes and migrations of every format share."""

from zooport.rewrite.dialect import Dialect
from zooport.rewrite.editor import Declined, Editor
from zooport.rewrite.engine import Rewriter, RuleError
from zooport.rewrite.journal import Journal
from zooport.rewrite.match import Match, Replacement
from zooport.rewrite.pattern import Pattern, const, either, op, optional
from zooport.rewrite.rule import Rule, Sweep, dead_code, rule, sweep

__all__ = [
    "Declined",
    "Dialect",
    "Editor",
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
