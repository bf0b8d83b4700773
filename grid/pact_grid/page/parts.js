// Elements and figures. A string always becomes a text node, so users' text is never read as markup.

const report = JSON.parse(document.getElementById("data").textContent);
const cells = report.cells.map((cell, number) => Object.assign(cell, { number }));
const SIGNS = { PASS: "✓", FAIL: "✗", UNDECIDED: "?", UNSUPPORTED: "–" };
const CONTROLS = /[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

const inert = (text) => String(text).replace(CONTROLS, (c) => "\\u" + c.charCodeAt(0).toString(16).padStart(4, "0"));
const nodes = (children) =>
  children.flat(Infinity).filter((child) => child || child === 0).map((child) => (child instanceof Node ? child : inert(child)));

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else element.setAttribute(name, value);
  }
  element.append(...nodes(children));
  return element;
}
const el = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const show = (element, ...children) => element.replaceChildren(...nodes(children));

const distinct = (values) => [...new Set(values)];
const count = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
/** As Python formats it, and so the terminal: an exact tie goes to the even digit. */
function fixed(value, digits) {
  const isTie = Math.abs(value * 2 ** (digits + 1)) % 2 === 1;
  const evenly = { minimumFractionDigits: digits, maximumFractionDigits: digits, roundingMode: "halfEven", useGrouping: false };
  return isTie ? value.toLocaleString("en", evenly) : value.toFixed(digits);
}
const share = (value) => `${+fixed(value * 100, 1)}%`;
const points = (gain) => `${gain < 0 ? "−" : "+"}${fixed(Math.abs(gain * 100), 1)} points`;
const brief = (text, most = 110) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
const own = (object, key) => (Object.hasOwn(object, key) ? object[key] : undefined);
const size = (bytes) => (bytes < 2 ** 30 ? `${Math.round(bytes / 2 ** 20)} MiB` : `${+(bytes / 2 ** 30).toFixed(1)} GiB`);
const seconds = (value) => (value < 1 ? `${+(value * 1000).toPrecision(2)} ms` : `${+value.toPrecision(3)} s`);
const rate = (value) => fixed(value, value < 100 ? 2 : 0);
const dollars = (value) =>
  "$" + value.toLocaleString("en", value < 0.1 ? { maximumSignificantDigits: 2 } : { minimumFractionDigits: 2, maximumFractionDigits: 2 });
const held = (cell) => (cell.peak_rss_bytes ?? 0) + (cell.peak_gpu_bytes ?? 0);
const label = (cell) =>
  `${cell.variant} on ${cell.model}` + (cell.precision ? ` (${cell.precision})` : "") + (cell.adapter === "reference" ? "" : ` through ${cell.adapter}`);
const task = (cell) => `${cell.agent} × ${cell.suite}`;
const taskKey = (cell) => JSON.stringify([cell.agent, cell.suite]);
const tasks = Map.groupBy(cells, taskKey);
const peers = (cell) => tasks.get(taskKey(cell));

const soft = (...text) => el("p", { class: "soft" }, text);
const figure = (...text) => el("span", { class: "figure" }, text);
const verdict = (cell) => el("span", { class: `verdict ${cell.verdict}` }, `${SIGNS[cell.verdict]} ${cell.verdict}`);
const section = (id, title, ...children) => el("section", { id }, el("h2", {}, title), children);
const facts = (pairs) => el("dl", {}, pairs.map(([name, value]) => value && [el("dt", {}, name), el("dd", {}, value)]));
const verbatim = (text) => text != null && el("pre", {}, text || "(empty)");

/** With as many digits as it takes for a score under the bar not to look like the bar. */
function score({ score, min_score }) {
  if (score == null) return "–";
  let digits = 1;
  while (score < min_score && digits < 7 && fixed(score * 100, digits) >= min_score * 100) digits++;
  return `${fixed(score * 100, digits)}%`;
}

const interval = (cell) => (cell.interval ? `${fixed(cell.interval[0] * 100, 0)}–${fixed(cell.interval[1] * 100, 0)}%` : "");

/** The score and interval of a cell, a check or a slice, as two entries of a table's row. */
function scoreColumns(scored) {
  const x = (value) => 3 + value * 84;
  const bar = scored.interval && svg(
    "svg", { class: `bar ${scored.verdict ?? ""}`, viewBox: "0 0 90 14", "aria-hidden": "true" },
    line("rule", x(0), 7, x(1), 7), line("span", x(scored.interval[0]), 7, x(scored.interval[1]), 7),
    scored.min_score > 0 && line("limit", x(scored.min_score), 0, x(scored.min_score), 14),
    svg("circle", { cx: x(scored.score), cy: 7, r: 3, fill: "currentColor" }),
  );
  const measure = scored.measures === "agreement" && " agreement";
  return [ranked(scored.score, figure(score(scored), measure)), ranked(scored.interval?.[0], figure(bar, interval(scored)))];
}
