"""Comparing a net in one runtime with its translation in another."""

from __future__ import annotations

from zooport.rewrite.journal import Correspondence
from zooport.verify import Verdict, VerifyContext
from zooport.verify.reasons import Reason
from zooport_codecs.graph import Net


def compare_across(source: VerifyContext, net: Net, correspondence: Correspondence) -> Verdict:
    return Verdict("skipped", Reason.NO_RUNTIME)
