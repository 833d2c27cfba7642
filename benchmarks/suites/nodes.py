"""How many nodes are left, against the best peer for each model."""

from __future__ import annotations

from benchmarks.bench import Bench
from benchmarks.optimised import DEFAULT, NEWER, PeerResult, exports, peer_results
from benchmarks.report import Target, number
from benchmarks.zoo import Model

# The totals are stated for one zoo, which is known by its numbers of models and nodes.
REFERENCE_ZOO = (14, 16_971)
TOTALS = {DEFAULT: 12_000, NEWER: 9_000}


def describe(best: PeerResult | None) -> str:
    return f"{best.nodes:,} ({best.peer})" if best else "-"


def run(bench: Bench) -> None:
    models = sorted(bench.zoo.models, key=lambda model: model.name)
    ours = {
        label: {model: Model.read(folder, model.name).nodes for model in models}
        for label, folder in exports(bench).items()
    }
    peers = {model: found for model, found in peer_results(bench).items() if found}
    best = {
        DEFAULT: {m: same[0] for m in peers if (same := [r for r in peers[m] if r.keeps_opset])},
        NEWER: {model: found[0] for model, found in peers.items()},
    }

    rows = [[model.stem, number(model.nodes)] for model in models]
    before = sum(model.nodes for model in models)
    totals, targets = ["Total", number(before)], []
    for label, counts in ours.items():
        for row, model in zip(rows, models, strict=True):
            row += [number(counts[model]), describe(best[label].get(model))]
        total, rivals = sum(counts.values()), best[label]
        theirs = sum(rival.nodes for rival in rivals.values())
        totals += [number(total), number(theirs if len(rivals) == len(models) else None)]
        level = sum(counts[model] <= rival.nodes for model, rival in rivals.items())
        what = f"Models at or below the best peer, {label}"
        targets.append(Target(what, "", level, len(rivals) or None, at_least=1))
        if (len(models), before) == REFERENCE_ZOO:
            targets.append(Target(f"All nodes, {label}", "", total, TOTALS[label]))

    bench.report.note(
        "Nodes without Constants, counted in the exported files. Models with random operators go "
        "to opset 21 rather than 23. A peer counts where its outputs were right or inconclusive."
    )
    if not peers:
        bench.report.note("There are no peers' counts: give `--peer-counts` or `--run-peers`.")
    head = ["Model", "Source", "zooport", "Best peer", "zooport, opset 23", "Best peer, any opset"]
    bench.report.table(head, [*rows, totals])
    bench.report.targets(*targets)
