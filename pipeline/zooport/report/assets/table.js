// The table of models. Only one page of rows is in the document at a time.

const PAGE_ROWS = 50;
const FILTERS = {
  status: "state",
  variant: "variant",
  format: "format",
  verification: "verification",
};

const totalSeconds = (model) => sum(Object.values(model.seconds), Number);
const ruleCount = (model) => sum(Object.values(model.rules), Number);

function figureColumn(title, field, spell) {
  const [before, after] = [`${field}_before`, `${field}_after`];
  const cell = (model) => {
    if (model.status === "failed" || !(model[before] || model[after])) return "";
    const was = spell(model[before]);
    return [was !== spell(model[after]) && make("span.muted", `${was} → `), spell(model[after])];
  };
  return { title, number: true, key: (model) => model[after], cell };
}

/** Returns the format, with what it was translated from, its version and its quantised type. */
function formatCell(model) {
  const muted = (text) => make("span.muted", text);
  const types = new Set(model.quantized.map((net) => `, ${net.type}`));
  if (model.members) {
    const translated = Object.values(model.nets).filter((net) => net.source_format);
    const routes = new Set(translated.map((net) => `, ${net.source_format} → ${net.format}`));
    return [model.format, muted([` of ${count(model.members)}`, ...routes, ...types].join(""))];
  }
  return [
    model.source_format && muted(`${model.source_format} → `),
    model.format,
    muted([model.format_version && ` ${model.format_version}`, ...types].join("")),
  ];
}

const COLUMNS = [
  { title: "Model", key: (model) => model.name },
  { title: "Status", key: (model) => model.rank, cell: (model) => badge(model.state) },
  {
    title: "Format",
    key: (model) => `${model.format} ${model.format_version}`,
    cell: formatCell,
  },
  figureColumn("Nodes", "nodes", count),
  figureColumn("Bytes", "bytes", size),
  {
    title: "Rules",
    number: true,
    key: ruleCount,
    cell: (model) => ruleCount(model) && count(ruleCount(model)),
  },
  {
    title: "Verification",
    key: (model) => model.verification,
    cell: (model) => model.verification,
  },
  {
    title: "Max error",
    number: true,
    key: (model) => errorSize(model.max_error),
    cell: (model) => model.max_error !== null && errorText(model.max_error),
  },
  {
    title: "Time",
    number: true,
    key: totalSeconds,
    cell: (model) => totalSeconds(model) && duration(totalSeconds(model)),
  },
];

const OUTPUT_FIGURES = {
  rel_l2: (error) => `relative L2 ${errorText(error)}`,
  centred_rel_l2: (error) => `centred ${errorText(error)}`,
  top1_agreement: (share) => `top-1 agreement ${Math.round(100 * share)}%`,
};

/** Returns what an opened row shows of one quantised net of `model`. */
function quantizationDetails(net, model) {
  const each = (object, spell) => Object.entries(object).map(spell);
  const figures = (output) =>
    each(output, ([name, figure]) => OUTPUT_FIGURES[name]?.(figure) ?? `${name} ${figure}`);
  const layer = ([name, { precision, error }]) => `${name} (${precision}, ${errorText(error)})`;
  const member = net.name === model.name ? "" : ` of ${net.name.slice(model.name.length + 1)}`;
  return [
    [`Quantisation${member}`, `${net.type} within ${net.budget}: ${precisionsText(net)}`],
    ...each(net.outputs, ([name, output]) => [`Output ${name}`, figures(output).join(", ")]),
    ["Largest layer errors", each(net.layers, layer).join("; ")],
    ["Inference", inferenceText(net)],
  ];
}

/** Returns what an opened row shows, as [title, text] pairs. */
function details(model) {
  const pairs = (object, spell) => Object.entries(object).map(spell).join(", ");
  return [
    ["Cause", model.error],
    ["Redone because", model.reason !== "new" && model.reason],
    ["Current version", model.version],
    ["Nets", Object.keys(model.nets).join(", ")],
    ["Steps", model.steps.join("; ")],
    ["Rules", pairs(model.rules, ([rule, times]) => `${rule} ×${times}`)],
    ["Dropped rules", pairs(model.dropped_rules, ([rule, why]) => `${rule} (${why})`)],
    ["Verification", model.verification_reason],
    ...model.quantized.flatMap((net) => quantizationDetails(net, model)),
    ["Warnings", model.warnings.join("; ")],
    ["New weights", model.bytes_written && size(model.bytes_written)],
    ["Time", pairs(model.seconds, ([stage, seconds]) => `${stage} ${duration(seconds)}`)],
  ].filter(([, text]) => text);
}

function modelRow(model) {
  const opener = button("button.opener", model.name, () => {
    const wasOpen = opener.getAttribute("aria-expanded") === "true";
    opener.setAttribute("aria-expanded", !wasOpen);
    if (wasOpen) return row.nextSibling.remove();
    const facts = details(model).flatMap(([title, text]) => [make("dt", title), make("dd", text)]);
    const cell = Object.assign(make("td", make("dl.facts", facts)), { colSpan: COLUMNS.length });
    row.after(make("tr.opened", cell));
  });
  opener.setAttribute("aria-expanded", false);
  const cells = COLUMNS.slice(1).map((column) =>
    make(column.number ? "td.number" : "td", column.cell(model)),
  );
  const row = make("tr", Object.assign(make("th", opener), { scope: "row" }), cells);
  return row;
}

class ModelTable {
  constructor(models) {
    this.models = models;
    this.texts = new Map();
    this.headers = COLUMNS.map((column) => {
      const sorter = button("button", column.title, () => this.sortBy(column));
      return Object.assign(make(column.number ? "th.number" : "th", sorter), { scope: "col" });
    });
    byId("columns").append(...this.headers);
    for (const [id, field] of Object.entries(FILTERS)) {
      const values = [...new Set(models.map((model) => model[field]))].filter(Boolean).sort();
      byId(id).append(new Option("any", ""), ...values.map((value) => new Option(value)));
      byId(id).onchange = () => this.filter();
    }
    if (byId("variant").length === 1) byId("variant").parentElement.style.display = "none";
    byId("search").oninput = () => this.filter();
    byId("previous").onclick = () => this.show(this.first - PAGE_ROWS);
    byId("next").onclick = () => this.show(this.first + PAGE_ROWS);
    this.sortBy(COLUMNS[1]);
  }

  /** Sorts by `column`. Numbers start with the largest, and a second click reverses the order. */
  sortBy(column) {
    if (column === this.column) this.direction = -this.direction;
    else this.direction = column.number ? -1 : 1;
    this.column = column;
    for (const header of this.headers) header.removeAttribute("aria-sort");
    const order = this.direction > 0 ? "ascending" : "descending";
    this.headers[COLUMNS.indexOf(column)].setAttribute("aria-sort", order);

    const { compare: byText } = new Intl.Collator("en", { numeric: true });
    const compare = (a, b) => (typeof a === "string" ? byText(a, b) : a - b);
    this.sorted = this.models
      .map((model) => ({ model, key: column.key(model) }))
      .sort((a, b) => this.direction * compare(a.key, b.key))
      .map(({ model }) => model);
    this.filter();
  }

  textOf(model) {
    if (!this.texts.has(model)) {
      const texts = [model.name, model.error, model.reason, model.verification_reason];
      texts.push(...Object.keys(model.rules), ...Object.keys(model.dropped_rules));
      this.texts.set(model, [...texts, ...model.steps, ...model.warnings].join("\n").toLowerCase());
    }
    return this.texts.get(model);
  }

  filter() {
    const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
    const wanted = Object.entries(FILTERS).map(([id, field]) => [field, byId(id).value]);
    this.matching = this.sorted.filter(
      (model) =>
        wanted.every(([field, value]) => !value || model[field] === value) &&
        words.every((word) => this.textOf(model).includes(word)),
    );
    this.show(0);
  }

  show(first) {
    const [total, page] = [this.matching.length, this.matching.slice(first, first + PAGE_ROWS)];
    this.first = first;
    byId("rows").replaceChildren(...page.map(modelRow));
    byId("range").textContent = total
      ? `${count(first + 1)}–${count(first + page.length)} of ${count(total)}`
      : "No model matches";
    byId("previous").disabled = first === 0;
    byId("next").disabled = first + PAGE_ROWS >= total;
  }
}
