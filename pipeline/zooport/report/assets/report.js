// Fills each section of the page from the run's data.

const EMPTY_MODEL = {
  format: "",
  format_version: "",
  source_format: "",
  variant: "",
  members: 0,
  reason: "",
  verification_reason: "",
  nodes_before: 0,
  nodes_after: 0,
  bytes_before: 0,
  bytes_after: 0,
  bytes_written: 0,
  rules: {},
  dropped_rules: {},
  seconds: {},
  steps: [],
  warnings: [],
  nets: {},
};

/** Returns the model's quantised nets, each with its name: the model itself, or a bundle's members. */
function quantizedNets(model) {
  if (model.quantization) return [{ name: model.name, ...model.quantization }];
  return Object.entries(model.nets)
    .filter(([, net]) => net.quantization.type)
    .map(([path, net]) => ({ name: `${model.name}/${path}`, ...net.quantization }));
}

function readRun() {
  const run = JSON.parse(byId("data").textContent);
  run.verb = run.command === "migrate" ? "migrated" : "converted";
  const states = ["failed", "known failure", run.verb, "unchanged"];
  run.models = run.models.map((row) => {
    const model = { ...EMPTY_MODEL, ...row };
    const state = model.status === "converted" ? run.verb : model.status;
    model.state = model.known_failure ? "known failure" : state;
    model.rank = states.indexOf(model.state);
    if (model.status === "failed" || model.format === "file") model.verification = "";
    model.quantized = quantizedNets(model);
    return model;
  });
  const inState = (state) => run.models.filter((model) => model.state === state);
  [run.failed, run.known, run.done, run.unchanged] = states.map(inState);
  return run;
}

function headline(run) {
  if (run.error !== null) return "The run stopped early";
  const all = counted(run.models.length, "model");
  const failures = run.failed.length + run.known.length;
  if (run.failed.length) return `${count(failures)} of ${all} failed`;
  if (failures) return `No new failures in ${all}`;
  return run.done.length ? `${all}, no failures` : `${all}, nothing to do`;
}

function drawHeader(run) {
  document.title = `${headline(run)} · zooport ${run.command} ${moment(run.started)}`;
  byId("eyebrow").textContent =
    `zooport ${run.command} · ${moment(run.started)} · ${duration(run.seconds)}`;
  byId("headline").textContent = headline(run);
  byId("places").textContent =
    (run.source ? `${run.source} → ` : "") + run.store + (run.prefix && `, under ${run.prefix}`);
  const others = run.passed_over ? ` · passed over ${counted(run.passed_over, "other file")}` : "";
  byId("footer").textContent = `Run ${run.id}${others} · page by zooport ${run.zooport}`;
  if (run.error !== null) {
    byId("stopped").hidden = false;
    byId("stopped").append(
      make("b", run.error),
      make("p", "Only the models that it got to are listed. Run it again to do the rest."),
    );
  }
}

function drawTotals(run) {
  const tile = (title, figure, note, tone = "plain") =>
    make("div.card", make("dt", title), make(`dd.big.${tone}`, figure), make("dd.muted", note));
  const effect = (title, field, spell) => {
    const was = sum(run.done, (model) => model[`${field}_before`]);
    const now = sum(run.done, (model) => model[`${field}_after`]);
    return tile(title, percentChange(was, now) || "±0%", `${spell(was)} → ${spell(now)}`);
  };
  const [fresh, known] = [run.failed.length, run.known.length];
  const passed = run.done.filter((model) => model.verification === "passed").length;
  const rewritten = run.done.filter((model) => !model.intact).length;
  let tone = "good";
  if (known) tone = "warn";
  if (fresh) tone = "bad";
  byId("totals").append(
    tile("failed", count(fresh + known), `${count(fresh)} new, ${count(known)} known`, tone),
    tile(run.verb, count(run.done.length), `${count(run.unchanged.length)} unchanged`),
  );
  if (run.done.length) {
    byId("totals").append(
      rewritten
        ? tile("verified", count(passed), `of ${count(rewritten)} rewritten`)
        : tile("verified", "–", "nothing was rewritten"),
      effect("nodes", "nodes", count),
      effect("bytes", "bytes", size),
    );
  }
}

/** Adds a card that lists the items to a section, unless there are none. */
function addList(section, id, title, note, items, draw) {
  if (!items.length) return;
  const heading = `${title} (${count(items.length)})`;
  byId(section).append(card(id, heading, note, growingList(items, draw)));
}

function consequence(failure) {
  if (failure.format === "source") return "could not be listed";
  return failure.version ? "the stored version stays current" : "not in the store";
}

function drawFailures(run) {
  const draw = (model) =>
    make(
      "div.failure",
      make("div", make("b", model.name), make("div.muted", consequence(model))),
      make(
        "dl.facts",
        make("dt", "Cause"),
        make("dd", model.error),
        make("dt", "Remedy"),
        make("dd", prose(model.remedy)),
      ),
    );
  const note = prose("not tried again until they change, or with `--retry-failed`");
  addList("failures", "new-failures", "New", "tried in this run", run.failed, draw);
  addList("failures", "known-failures", "Known", note, run.known, draw);
}

function drawEffect(run) {
  const all = [...run.done, ...run.unchanged];
  const scopes = [];
  if (run.done.length) scopes.push([`${count(run.done.length)} ${run.verb} in this run`, run.done]);
  if (run.unchanged.length) scopes.push([`all ${count(all.length)}, with the unchanged`, all]);
  if (!scopes.length) return byId("effect").remove();
  byId("scope").append(...scopes.map(([label]) => new Option(label)));
  const draw = () =>
    drawCharts(run, scopes[byId("scope").selectedIndex][1], byId("grouping").value);
  if (new Set(scopes[0][1].map((model) => model.format)).size === 1)
    byId("grouping").value = "name";
  if (run.variants.length) byId("grouping").append(new Option("variant", "variant", false, true));
  byId("scope").onchange = byId("grouping").onchange = draw;
  draw();
}

function drawQuantization(run) {
  const share = (net) => errorSize(net.error) / net.budget;
  const nets = run.models.flatMap((model) => model.quantized).sort((a, b) => share(b) - share(a));
  const draw = (net) =>
    make(
      "div.quantized",
      make("b", net.name),
      make("span", `layers: ${precisionsText(net)}`),
      make("span", `runs in ${inferenceText(net)}`),
      make(
        "div",
        `error ${errorText(net.error)} of ${net.budget} allowed`,
        make("div.track", bar("after", Math.min(share(net), 1))),
      ),
    );
  const note = "the relative L2 error of the outputs, against the budget";
  addList("quantization", "quantized", "Nets", note, nets, draw);
}

const entry = (word, name, text) =>
  make("div.entry", make("span", badge(word)), make("b", name), make("span", text));

function drawChanges({ before, changes }) {
  const say = (text) => byId("changes").append(make("p.muted", text));
  if (!before) return say("No earlier run of this command, source and prefix is on record.");
  const early = before.error === null ? "" : ", which stopped early";
  const then = `the run of ${moment(before.started)}${early}`;
  if (!changes.length) return say(`Nothing has changed since ${then}.`);
  const kinds = tally(changes, ({ kind }) => [[kind, 1]]).map(
    ([kind, number]) => `${kind}: ${count(number)}`,
  );
  const draw = ({ kind, name, detail }) => entry(kind, name, detail);
  addList("changes", "change-list", `Against ${then}`, kinds.join(" · "), changes, draw);
}

function drawWarnings(run) {
  const dropped = run.models.flatMap((model) =>
    Object.entries(model.dropped_rules).map(([rule, why]) => [model.name, `${rule} ${why}`]),
  );
  const warnings = [
    ...run.warnings.map((text) => ["The run", text]),
    ...run.models.flatMap((model) => model.warnings.map((text) => [model.name, text])),
  ];
  const note = "these models were stored without them";
  addList("warnings", "dropped", "Dropped rules", note, dropped, (row) => entry("dropped", ...row));
  addList("warnings", "messages", "Messages", "", warnings, (row) => entry("warning", ...row));
}

function drawContents() {
  for (const section of document.querySelectorAll("section")) {
    if (section.children.length === 1) section.remove();
    else {
      const link = make("a", section.querySelector("h2").textContent);
      byId("contents").append(Object.assign(link, { href: `#${section.id}` }));
    }
  }
}

function main() {
  const run = readRun();
  drawHeader(run);
  drawTotals(run);
  drawFailures(run);
  drawEffect(run);
  drawQuantization(run);
  drawChanges(run);
  drawWarnings(run);
  const note = prose("until `zooport rm` removes them");
  addList("left", "departed", "Kept in the store", note, run.left_source, (name) => name);
  const passedOver = Object.entries(run.passed_over_files);
  const hint = prose("`--files` or `--bundle` stores them");
  addList("others", "passed-over", "Files", hint, passedOver, (row) => entry("file", ...row));
  new ModelTable(run.models);
  drawContents();
}

main();
