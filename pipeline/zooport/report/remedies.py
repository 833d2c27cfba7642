"""This module says what to do about a failure, by its kind."""

from __future__ import annotations

from zooport_codecs.errors import ErrorKind

_REMEDIES: dict[str, str] = {
    ErrorKind.BUG: (
        "This is a fault in zooport: report it with this message. `--passes none` may avoid it."
    ),
    ErrorKind.USAGE: "Correct the setting that the message names.",
    ErrorKind.MISSING_EXTRA: "Install that extra wherever the workers run, then run again.",
    ErrorKind.NOT_FOUND: "Check the path or the URL, then run again.",
    ErrorKind.BAD_FILE: (
        "Copy or export the file again, and the next run will pick it up; `--exclude` skips it."
    ),
    ErrorKind.LFS_POINTER: "Run `git lfs pull` in the source, then run again.",
    ErrorKind.MISSING_FILE: "Put the missing file beside the model, then run again.",
    ErrorKind.OUTSIDE_FOLDER: (
        "Move the files that the model refers to into its own folder, and export it again."
    ),
    ErrorKind.OVER_LIMIT: "It is beyond a limit that the manual states; `--exclude` skips it.",
    ErrorKind.UNKNOWN_VERSION: "State the file's version with `--source-version`.",
    ErrorKind.SOURCE_CHANGED: "Run again once the file is complete.",
    ErrorKind.BAD_NAME: "Rename the file in the source.",
    ErrorKind.NAME_TAKEN: "Rename one of the two files, or give it a `--prefix` of its own.",
    ErrorKind.OTHER_SOURCE: (
        "Keep both models with `--prefix`, or replace the stored one with `--adopt`."
    ),
    ErrorKind.MEMBER_FAILED: (
        "Mend that file, or leave it out with `--exclude`. The bundle keeps its last version."
    ),
    ErrorKind.WOULD_OVERWRITE: "Export to another folder, or move what is in the way.",
    ErrorKind.FIXED_SIZES: "Give this model other sizes, or none, under `overrides` in the config.",
    ErrorKind.MIGRATION: (
        "Choose another `--target`, or give this model its own under `overrides` in the config."
    ),
    ErrorKind.TRANSLATION: (
        "Fix its sizes with `--dim` if the message asks for that, or leave it out of this variant."
    ),
    ErrorKind.MISMATCH: (
        "The result was not stored. Try without `--to`, `--target` and `--dim`, or with "
        "`--passes none`, and report it."
    ),
    ErrorKind.UNVERIFIED: (
        "Give it real inputs (`verify_data`) or sizes (`verify_dims`) in the config, "
        "or store it unverified with `--verify auto`."
    ),
    ErrorKind.OVER_BUDGET: (
        "Spare the worst layers with `weights_exclude`, choose a wider type, or raise the budget."
    ),
    ErrorKind.UNMEASURABLE: "Give it real inputs with `--samples`, or leave it unquantised.",
    ErrorKind.BAD_SAMPLES: "Give one array for each input, with the samples along its first axis.",
    ErrorKind.TIMEOUT: "Allow it more time with `--timeout`.",
    ErrorKind.OUT_OF_MEMORY: "Raise `--memory`, or on a cluster add a larger worker.",
    ErrorKind.CRASH: (
        "Try it alone with `--include`. `--verify off` shows whether its runtime is to blame."
    ),
    ErrorKind.STORAGE: "Check that the workers can reach the source, then run again.",
    ErrorKind.DISK_FULL: "Free some space on the disk that the message names, then run again.",
    ErrorKind.PERMISSION: "Let the workers read the file, then run again.",
    ErrorKind.DAMAGED_STORE: (
        "Run `zooport check` on the store; `zooport convert --force` repairs it from the source."
    ),
}
_OTHERWISE = "`--retry-failed` tries it again, and `--exclude` leaves it out."


def remedy(kind: str | None) -> str:
    """Return a sentence or two, with flags and commands between backticks."""
    return _REMEDIES.get(kind or ErrorKind.OTHER, _OTHERWISE)
