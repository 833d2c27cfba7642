// Elements, numbers and lists. Text enters the page only through `append`, so it stays text.

const FIRST_ITEMS = 8;
const MORE_ITEMS = 200;

const byId = (id) => document.getElementById(id);

/** `make("span.bad", ...)` is a span of the class "bad". False and null children are left out. */
function make(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  element.append(...children.flat().filter(Boolean));
  return element;
}

function button(selector, label, onclick) {
  return Object.assign(make(selector, label), { type: "button", onclick });
}

/** Returns the elements for one of our own sentences, in which backticks mark code. */
function prose(text) {
  return text.split("`").map((part, index) => (index % 2 ? make("code", part) : part));
}

const TONES = {
  bad: ["failed", "now fails"],
  warn: ["known failure", "absent", "dropped"],
  good: ["converted", "migrated", "fixed"],
  info: ["new", "changed"],
};

function badge(word) {
  const tone = Object.keys(TONES).find((key) => TONES[key].includes(word)) ?? "plain";
  return make(`span.badge.${tone}`, word);
}

/** Returns a list that starts short, so that ten thousand items cost no more than ten. */
function growingList(items, draw) {
  const list = make("ul.list");
  const more = button("button.more", "", () => {
    const first = list.children.length;
    grow(MORE_ITEMS);
    Object.assign(list.children[first], { tabIndex: -1 }).focus();
  });
  function grow(step) {
    const shown = list.children.length;
    list.append(...items.slice(shown, shown + step).map((item) => make("li", draw(item))));
    const left = items.length - list.children.length;
    more.hidden = left === 0;
    more.textContent = `Show more (${count(left)} left)`;
  }
  grow(FIRST_ITEMS);
  return make("div", list, more);
}

const sum = (items, measure) => items.reduce((total, item) => total + measure(item), 0);

/** Returns [key, total] for the [key, number] pairs of all items, largest first. */
function tally(items, pairs) {
  const totals = new Map();
  for (const [key, number] of items.flatMap(pairs))
    totals.set(key, (totals.get(key) ?? 0) + number);
  return [...totals].sort((a, b) => b[1] - a[1]);
}

const count = new Intl.NumberFormat("en-US").format;
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const moment = (stamp) => stamp.replace("T", " ").replace(/:\d\dZ$/, " UTC");

function size(bytes) {
  const units = ["B", "kB", "MB", "GB", "TB"];
  while (units.length > 1 && bytes >= 999.5) {
    bytes /= 1000;
    units.shift();
  }
  return `${bytes.toFixed(units[0] === "B" || bytes >= 99.95 ? 0 : 1)} ${units[0]}`;
}

function duration(seconds) {
  if (seconds < 0.9995) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 120) return `${seconds.toFixed(1)} s`;
  return seconds < 7200 ? `${(seconds / 60).toFixed(1)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

function percentChange(before, after) {
  const percent = before ? Math.round((100 * (after - before)) / before) : 0;
  return percent ? `${percent < 0 ? "−" : "+"}${count(Math.abs(percent))}%` : "";
}

const precisionsText = ({ precisions }) =>
  Object.entries(precisions)
    .map(([precision, number]) => `${precision} ×${number}`)
    .join(", ");

function inferenceText({ milliseconds }) {
  const rounded = (time) => Number(time.toPrecision(3));
  return `${rounded(milliseconds.source)} ms → ${rounded(milliseconds.result)} ms`;
}

/** An error that is not finite arrives as a word. */
const errorText = (error) =>
  typeof error === "number" && error ? error.toExponential(1) : `${error}`;
const errorSize = (error) => (typeof error === "string" ? Number.MAX_VALUE : (error ?? -1));
