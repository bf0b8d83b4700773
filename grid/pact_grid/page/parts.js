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
const share = (value) => `${+(value * 100).toFixed(1)}%`;
const size = (bytes) => (bytes < 2 ** 30 ? `${Math.round(bytes / 2 ** 20)} MiB` : `${+(bytes / 2 ** 30).toFixed(1)} GiB`);
const seconds = (value) => (value < 1 ? `${+(value * 1000).toPrecision(2)} ms` : `${+value.toPrecision(3)} s`);
const dollars = (value) =>
  "$" + value.toLocaleString("en", value < 0.1 ? { maximumSignificantDigits: 2 } : { minimumFractionDigits: 2, maximumFractionDigits: 2 });
const held = (cell) => (cell.peak_rss_bytes ?? 0) + (cell.peak_gpu_bytes ?? 0);
const label = (cell) =>
  `${cell.variant} on ${cell.model}` + (cell.precision ? ` (${cell.precision})` : "") + (cell.adapter === "reference" ? "" : ` through ${cell.adapter}`);
const task = (cell) => `${cell.agent} × ${cell.suite}`;
const sameTask = (one, other) => one.agent === other.agent && one.suite === other.suite;

const soft = (...text) => el("p", { class: "soft" }, text);
const figure = (...text) => el("span", { class: "figure" }, text);
const verdict = (cell) => el("span", { class: `verdict ${cell.verdict}` }, `${SIGNS[cell.verdict]} ${cell.verdict}`);
const section = (id, title, ...children) => el("section", { id }, el("h2", {}, title), children);
const opener = (cell, text = label(cell)) => el("button", { class: "link", click: () => openCell(cell) }, text);

/** With as many digits as it takes for a score under the bar not to look like the bar. */
function score(cell) {
  if (cell.score === undefined) return "–";
  let digits = 1;
  while (cell.score < cell.min_score && digits < 7 && (cell.score * 100).toFixed(digits) >= cell.min_score * 100) digits++;
  // Ties go to the even digit, as in the terminal.
  const rounding = { minimumFractionDigits: digits, maximumFractionDigits: digits, roundingMode: "halfEven" };
  return `${(cell.score * 100).toLocaleString("en", rounding)}%`;
}

const interval = (cell) => (cell.interval ? `${Math.round(cell.interval[0] * 100)}–${Math.round(cell.interval[1] * 100)}%` : "");

/** A column that is empty in every row is left out. */
function table(header, rows) {
  const kept = (row) => row.filter((_, column) => rows.some((each) => nodes([each[column]]).length));
  const line = (tag, row) => el("tr", {}, kept(row).map((value) => el(tag, tag === "th" ? { scope: "col" } : {}, value)));
  const body = el("tbody", {}, rows.map((row) => line("td", row)));
  return el("div", { class: "scroll", tabindex: 0 }, el("table", {}, el("thead", {}, line("th", header)), body));
}

/** Its `selectedIndex` is a place in `options`. */
function choice(name, options, change) {
  const select = el("select", { change, "aria-label": name }, options.map((text) => el("option", {}, text)));
  return [el("label", {}, name, select), select];
}

/** Draws only one page of `items` at a time. */
function paged(items, perPage, noun, draw) {
  const body = el("div", {}), status = el("span", { class: "soft", role: "status" });
  let start = 0;
  const turn = (pages) => {
    const next = start + pages * perPage;
    if (next < 0 || (next >= items.length && pages)) return;
    start = next;
    show(body, items.length > 0 && draw(items.slice(start, start + perPage)));
    const part = `${count(start + 1)}–${count(Math.min(start + perPage, items.length))} of `;
    show(status, items.length > perPage && part, counted(items.length, noun));
  };
  turn(0);
  const buttons = [el("button", { click: () => turn(-1) }, "Previous"), el("button", { click: () => turn(1) }, "Next")];
  return [body, el("div", { class: "controls" }, items.length > perPage && buttons, status)];
}
