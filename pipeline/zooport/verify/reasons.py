"""The kinds of verdict. Code compares these members, and never looks into their wording."""

from __future__ import annotations

from enum import StrEnum


class Reason(StrEnum):
    """Why a check did not pass. Headers and JSON output hold these values, so they never change."""

    # Why a check was skipped.
    NOTHING_CHANGED = "nothing changed"
    NO_RUNTIME = "the format has no runtime"
    CANNOT_MEASURE = "the format's verifier cannot measure lossy changes"
    NO_INPUT = "no valid input could be made"
    NO_OUTPUTS = "the model has no outputs"
    DATA_DOES_NOT_FIT = "verify_data has none of the model's inputs"
    DATA_HAS_OTHER_SHAPE = "verify_data does not fit the model's inputs"
    BLANK_OUTPUTS = "the outputs are blank on the inputs tried"
    CANNOT_SEED = "the random operators cannot be seeded alike"
    RANDOM_SOURCE = "the source's outputs are random"
    CHAOTIC_SOURCE = "the source is chaotic and could not be judged"
    SOURCE_DOES_NOT_LOAD = "the runtime cannot load the source"
    SOURCE_DOES_NOT_RUN = "the runtime cannot run the source"
    SOURCE_REFUSES_INPUTS = "the source does not run on the inputs tried"
    SOURCE_GIVES_NAN = "the source returns NaN on the inputs tried"
    SOURCE_CRASHES = "the runtime crashes on the source"

    # Skips that may not happen on another machine, or in the next run.
    NOT_INSTALLED = "the runtime is not installed"
    NOT_SET_UP = "the TOSA reference model is not set up"
    OVER_LIMIT = "the runtime hit a limit"
    KILLED = "the runtime was killed"
    OUT_OF_MEMORY = "the source does not fit in memory"
    TOO_SLOW = "the source takes too long"

    # Why a result is a mismatch.
    OUTPUTS_DIFFER = "the outputs differ"
    INNER_VALUE_DIFFERS = "an inner value differs"
    INTERFACE_CHANGED = "the interface changed"
    RESULT_DOES_NOT_LOAD = "the result does not load"
    RESULT_DOES_NOT_RUN = "the result does not run"
    OPTIMISED_RESULT_DOES_NOT_LOAD = "the result does not load with optimisations on"
    OPTIMISED_RESULT_DIFFERS = "the outputs differ with optimisations on"
    EXPORT_UNREADABLE = "the export cannot be read back"
    EXPORT_DIFFERS = "the export differs from the source"


# Verdicts that say something about the machine and nothing about the model.
TRANSIENT = frozenset(
    {
        Reason.NOT_INSTALLED,
        Reason.NOT_SET_UP,
        Reason.OVER_LIMIT,
        Reason.KILLED,
        Reason.OUT_OF_MEMORY,
        Reason.TOO_SLOW,
    }
)
