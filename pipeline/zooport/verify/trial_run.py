"""Loading and running one net by itself, with nothing to compare it with."""

from __future__ import annotations

from zooport.verify import Verdict, VerifyContext
from zooport.verify.baseline import run_source
from zooport.verify.harness import FAILURES, SkipError, describe, harness_for
from zooport.verify.reasons import TRANSIENT, Reason
from zooport_codecs.graph import inline_composites

# The net loads, and fails on the inputs tried. The fault may be theirs.
INPUTS_FAIL = frozenset(
    {Reason.SOURCE_DOES_NOT_RUN, Reason.SOURCE_REFUSES_INPUTS, Reason.SOURCE_GIVES_NAN}
)


def trial_run(context: VerifyContext) -> Verdict:
    """Run the context's net as its users would load it. A mismatch means that it does not work."""
    net = context.net()
    inline_composites(net)
    try:
        harness = harness_for(net, context)
        entries = harness.entries(net, context.path())
        program = harness.source_programs(net)["default"]
        program = harness.optimised(program) or program
        skip = run_source(harness, entries, {"default": program}).skip
        if skip is None:
            return Verdict("passed")
        if skip.reason in TRANSIENT:
            return skip
        if error := harness.load_error(program, [entry.name for entry in entries]):
            return Verdict("mismatch", Reason.RESULT_DOES_NOT_LOAD, error)
    except SkipError as stop:
        return stop.verdict
    except FAILURES as failure:
        return Verdict("mismatch", Reason.RESULT_DOES_NOT_LOAD, describe(failure))
    if skip.reason in INPUTS_FAIL or skip.reason == Reason.SOURCE_CRASHES:
        return Verdict("mismatch", Reason.RESULT_DOES_NOT_RUN, skip.detail)
    return skip
