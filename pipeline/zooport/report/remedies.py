"""What to do about a failure, judged by the wording of its cause."""

from __future__ import annotations

import re

_REMEDIES = {  # the first that matches
    r"^zooport failed on it": (
        "This is a fault in zooport: report it with this message. `--passes none` may avoid it."
    ),
    r"pip install": "Install that extra wherever the workers run, then run again.",
    r"Git LFS pointer": "Run `git lfs pull` in the source, then run again.",
    r"changed while it was being read": "Run again once the file is complete.",
    r"--adopt": "Keep both models with `--prefix`, or replace the stored one with `--adopt`.",
    r"^its name differs|^(a part of )?the name ": "Rename the file in the source.",
    r"^its process took more than": "Allow it more time with `--timeout`.",
    r"out of memory|^its process needed more than": "Raise `--memory`, or lower `--workers`.",
    r"^its process ": (
        "Try it alone with `--include`. `--verify off` shows whether its runtime is to blame."
    ),
    r"^verification is required": (
        "Give it real inputs (`verify_data`) or sizes (`verify_dims`) in the config, "
        "or store it unverified with `--verify auto`."
    ),
    r"weights move the outputs|^with \w+ weights": (
        "Spare the worst layers with `weights_exclude`, choose a wider `--weights` type, "
        "or raise `--weights-budget`."
    ),
    r"not the same as the source|^still wrong without": (
        "The result was not stored. Try without `--target` and `--dim`, or with `--passes none`, "
        "and report it."
    ),
    r"--source-version": "State the file's version with `--source-version`.",
    r"migrat|no step from|(to|at|in) opset": (
        "Choose another `--target`, or give this model its own under `overrides` in the config."
    ),
    r"(graph|array|chunk) .* is (damaged|missing)": (
        "Run `zooport check` on the store; `zooport convert --force` repairs it from the source."
    ),
    r"outside the model's folder|not inside the model's folder": (
        "Move the files that the model refers to into its own folder, and export it again."
    ),
    r"is missing": "Put the missing file beside the model, then run again.",
    r"truncated|damaged": "Copy or export the file again; the next run will pick it up.",
    r"No space left|quota": "Free some space in the temporary folder, then run again.",
    r"Permission denied|Access ?Denied|Forbidden": "Let the workers read the file, then run again.",
    r"the limit is": "It is beyond a limit that the format's page states; `--exclude` skips it.",
}
_OTHERWISE = (
    "Replace the file, or leave it out with `--exclude`. `--retry-failed` tries it again as it is."
)


def remedy(cause: str) -> str:
    """A sentence or two, with flags and commands between backticks."""
    found = (text for pattern, text in _REMEDIES.items() if re.search(pattern, cause))
    return next(found, _OTHERWISE)
