// Bar charts. Each is a list whose numbers are written out, so it reads without its bars too.

function card(id, title, note, ...content) {
  const heading = make("div.line", make("h3", title), make("span.muted", note));
  return Object.assign(make("div.card", heading, ...content), { id });
}

function bar(kind, share) {
  const element = make(`div.bar.${kind}`);
  element.style.width = share > 0 ? `max(2px, ${100 * share}%)` : "0";
  return element;
}

function barRow(label, figure, ...bars) {
  const name = Object.assign(make("span.label", label), { title: label });
  return [make("div.line", name, make("span.figure", figure)), ...bars];
}

/** Returns a bar for each [label, number] pair of `totals`, or else the text `otherwise`. */
function barChart(totals, spell, otherwise, kindOf = () => "after") {
  if (!totals.length) return make("p.muted", otherwise);
  const most = Math.max(...totals.map(([, number]) => number));
  const list = growingList(totals, ([label, number]) =>
    barRow(label, spell(number), bar(kindOf(label), number / most)),
  );
  return make("div.chart", list);
}

function beforeAndAfter(title, field, spell, models, grouping) {
  const totals = (side) => tally(models, (model) => [[model[grouping], model[`${field}_${side}`]]]);
  const after = new Map(totals("after"));
  const largest = totals("before").filter(([label, number]) => number || after.get(label));
  const rows = largest.map(([label, number]) => [label, number, after.get(label)]);
  const most = rows.reduce((most, [, was, now]) => Math.max(most, was, now), 0);
  const list = growingList(rows, ([label, was, now]) => {
    const figure = [`${spell(was)} → `, make("b", spell(now))];
    return barRow(label, figure, bar("before", was / most), bar("after", now / most));
  });
  const legend = [make("span.key.before", "before"), make("span.key.after", "after")];
  return card(
    field,
    title,
    legend,
    rows.length ? make("div.chart", list) : make("p.muted", "None."),
  );
}

function timeCard(models) {
  const stages = tally(models, (model) => Object.entries(model.seconds));
  const chart = barChart(stages, duration, "No model needed any work.");
  return card("time", "Time per stage", "summed over workers", chart);
}

function rulesCard(models) {
  const rules = tally(models, (model) => Object.entries(model.rules));
  return card("rules", "Rules applied", "times", barChart(rules, count, "No rule fired."));
}

function verificationCard(models) {
  const nets = models.filter((model) => model.format !== "file");
  const outcomes = tally(nets, (model) => {
    const reason = model.verification === "skipped" && model.verification_reason;
    return [[reason ? `skipped: ${reason}` : model.verification, 1]];
  });
  const kindOf = (outcome) => (outcome === "passed" ? "passed" : "before");
  return card("outcomes", "Verification", "models", barChart(outcomes, count, "None.", kindOf));
}

/** Quantised models are left to their own section, since their errors are meant and are relative. */
function errorsCard(models) {
  const worst = models
    .filter((model) => !model.quantized.length)
    .filter((model) => errorSize(model.max_error) > 0)
    .sort((a, b) => errorSize(b.max_error) - errorSize(a.max_error));
  const exact = models.filter((model) => model.max_error === 0).length;
  const list = growingList(worst, (model) => barRow(model.name, errorText(model.max_error)));
  const otherwise = exact ? "None differs." : "None was measured.";
  const content = worst.length ? make("div.chart", list) : make("p.muted", otherwise);
  const notes = [];
  if (exact) notes.push(`${count(exact)} exact`);
  if (models.some((model) => model.quantized.length)) notes.push("without quantised models");
  return card("errors", "Largest output errors", notes.join(", "), content);
}

/** Draws the charts of `models`. The time is that of the whole run, with its failed models. */
function drawCharts(run, models, grouping) {
  byId("charts").replaceChildren(
    beforeAndAfter("Nodes", "nodes", count, models, grouping),
    beforeAndAfter("Bytes", "bytes", size, models, grouping),
    verificationCard(models),
    rulesCard(models),
    timeCard(run.models),
    errorsCard(models),
  );
}
