// Served in place of Netron's message.js: turns what drawing.py wrote into Netron's objects.

const WITH_METADATA = ["onnx", "openvino", "tflite", "tosa"];

// Netron's colours, by the first pattern that an operator's name matches.
const CATEGORIES = {
  Attention: /attention/,
  Quantization: /quantiz|rescale/,
  Layer: /conv(?!ert)|gemm|matmul|dense|fullyconnected|lstm|gru|rnn/,
  Normalization: /norm|lrn|mvn/,
  Pool: /pool/,
  Activation: /elu|sigmoid|tanh|softmax|swish|silu|clip|clamp|activation/,
  Shape: /reshape|flatten|squeeze|expanddims/,
  Transform: /transpose|gather|scatter/,
  Tensor: /concat|slice|split|pad/,
  Control: /^(cond)?if$|loop|while|^scan$|tensoriterator/,
  Constant: /^const(ant)?$/,
};

const normalised = (op) => op.toLowerCase().replaceAll("_", "");

async function fetchJson(url) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/** Netron's descriptions of each operator of a format, one for each version. */
async function fetchSchemas(format) {
  const schemas = new Map();
  const found = WITH_METADATA.includes(format) ? fetchJson(`${format}-metadata.json`) : [];
  for (const schema of await Promise.resolve(found).catch(() => [])) {
    const key = normalised(schema.name);
    schemas.set(key, [...(schemas.get(key) ?? []), schema]);
  }
  return schemas;
}

/** The name that every version gives to this input or output, or else its number. */
function portName(schemas, side, index) {
  const names = new Set(schemas.map((schema) => schema[side]?.[index]?.name).filter(Boolean));
  return names.size === 1 ? [...names][0] : `${index}`;
}

class TensorType {
  constructor({ dtype, shape }) {
    this.dataType = dtype ?? "?";
    this.shape = shape && { dimensions: shape.map((size) => size ?? "?") };
  }

  toString() {
    return this.dataType + (this.shape ? `[${this.shape.dimensions}]` : "");
  }
}

/** Its elements are fetched when Netron calls `read`, which is when the user opens it. */
class Tensor {
  encoding = "|"; // Netron's sign for a list of values rather than bytes

  constructor(data) {
    this.type = new TensorType(data);
    this.index = data.index;
    this.values = data.elements?.map((text) => this.parse(text));
  }

  parse(text) {
    if (/^u?int64$/.test(this.type.dataType)) return BigInt(text);
    if (/^(string|bool|complex)/.test(this.type.dataType)) return text;
    return Number(text.replace("inf", "Infinity"));
  }

  peek() {
    return this.values !== undefined;
  }

  async read() {
    const texts = await fetchJson(`tensors/${this.index}`);
    this.values = texts.map((text) => this.parse(text));
  }
}

class Value {
  constructor(data, index) {
    this.label = data.name;
    this.name = `${data.name}\n${index}`; // Netron links by name, and shows only its first line
    this.initializer = data.tensor ? new Tensor(data.tensor) : null;
    this.type = this.initializer?.type ?? (data.dtype || data.shape ? new TensorType(data) : null);
    this.quantization = data.quant && { type: "annotation", value: data.quant };
  }
}

class Reader {
  constructor(data, schemas) {
    this.schemas = schemas;
    this.values = data.values.map((value, index) => new Value(value, index));
  }

  graph(data, otherName) {
    const end = (index) => ({ name: this.values[index].label, value: [this.values[index]] });
    return {
      name: data.name || otherName,
      inputs: data.inputs.map(end),
      outputs: data.outputs.map(end),
      nodes: data.nodes.map((node) => this.node(node)),
    };
  }

  node({ op = "", domain, version, name = "", captures = [], statistics = [], ...data }) {
    const schemas = (!domain && this.schemas.get(normalised(op))) || [];
    const port = (name, index) => ({ name, value: index === null ? [] : [this.values[index]] });
    const ports = (side) => (data[side] ?? []).map((p, i) => port(portName(schemas, side, i), p));
    const category = Object.keys(CATEGORIES).find((key) => CATEGORIES[key].test(normalised(op)));
    const metrics = statistics.map(([name, text]) => this.field({ name, text }));
    return {
      name,
      type: { name: op, module: [domain, version].filter(Boolean).join(" "), category },
      inputs: [...ports("inputs"), ...captures.map((index) => port("captured", index))],
      outputs: ports("outputs"),
      attributes: (data.attributes ?? []).map((field) => this.field(field)),
      metadata: (data.extras ?? []).map((field) => this.field(field)),
      metrics,
      chain: statistics.map((pair) => footnote(...pair, metrics)),
    };
  }

  field({ name, graph, tensor, text }) {
    if (graph) return { name, type: "graph", value: this.graph(graph, name) };
    if (tensor) return { name, type: "tensor", value: new Tensor(tensor) };
    return { name, type: "attribute", value: text };
  }
}

/** A strip under a node that shows one of its statistics. */
function footnote(name, text, metrics) {
  const figure = Number.isFinite(Number(text)) ? Number(Number(text).toPrecision(3)) : text;
  // Netron would show only what follows the last full stop, so this has a look-alike.
  const title = `${name} ${figure}`.replaceAll(".", "\u2024");
  return { name: "", type: { name: title }, inputs: [], outputs: [], attributes: [], metrics };
}

export class ModelFactory {
  async match(context) {
    return context.set("zooport", await context.peek("json"));
  }

  async open({ value: data }) {
    const reader = new Reader(data, await fetchSchemas(data.format));
    return {
      format: data.format.replace(/[^a-z0-9]/gi, "-"), // Netron refuses most other characters
      producer: data.producer,
      metadata: data.facts.map((field) => reader.field(field)),
      modules: data.graphs.map((graph, index) => reader.graph(graph, index ? `${index}` : "main")),
    };
  }
}
