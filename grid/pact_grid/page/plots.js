// Score against what it takes, and a campaign's progress.

const PLOT = { width: 360, height: 240, left: 40, right: 340, top: 14, bottom: 210 };
const MOST_MARKS = 400, MOST_NAMED = 30, MARK_RADIUS = 8;
const yOf = (value) => PLOT.bottom - value * (PLOT.bottom - PLOT.top);
const line = (kind, x1, y1, x2, y2) => svg("line", { class: kind, x1, y1, x2, y2 });
const words = (x, y, anchor, text, more = {}) => svg("text", { x, y, "text-anchor": anchor, ...more }, text);

function multiples(high) {
  const power = 10 ** Math.floor(Math.log10(high / 4));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power * 5 > high);
  return Array.from({ length: Math.floor(high / step) + 1 }, (_, place) => place * step);
}

function powers(low, high) {
  const first = Math.ceil(Math.log10(low)), last = Math.floor(Math.log10(high)), stride = Math.ceil((last - first + 1) / 4);
  return Array.from({ length: Math.floor((last - first) / stride) + 1 }, (_, place) => 10 ** (first + place * stride));
}

/** Ticks are round in units of `base`. A range of more than thirtyfold gets a logarithmic axis. */
function axis(values, base = 1) {
  const low = Math.min(...values), high = Math.max(...values) || 1, logarithmic = low > 0 && high / low > 30;
  const [from, to] = logarithmic ? [Math.log(low / 1.3), Math.log(high * 1.3)] : [0, high * 1.1];
  return {
    x: (value) => PLOT.left + (((logarithmic ? Math.log(value) : value) - from) / (to - from)) * (PLOT.right - PLOT.left),
    ticks: logarithmic ? powers(Math.exp(from) / base, Math.exp(to) / base).map((at) => at * base) : multiples(to / base).map((at) => at * base),
    logarithmic,
  };
}

function plot(title, scale, unit, description, ...marks) {
  const grid = [0, 0.25, 0.5, 0.75, 1].map((value) => [
    line("rule", PLOT.left, yOf(value), PLOT.right, yOf(value)),
    words(PLOT.left - 5, yOf(value) + 4, "end", share(value)),
  ]);
  const ticks = scale.ticks.map((value) => words(scale.x(value), PLOT.bottom + 20, "middle", value ? unit(value) : "0"));
  const box = { viewBox: `0 0 ${PLOT.width} ${PLOT.height}`, role: "group", "aria-label": inert(`${title}. ${description}`) };
  const remark = soft(description, scale.logarithmic && " The axis is logarithmic.");
  return el("figure", {}, el("figcaption", {}, title), svg("svg", box, grid, ticks, marks), remark);
}

function steps(corners, scale) {
  const path = corners.map(([x, y], place) => (place ? `H${scale.x(x)}V${yOf(y)}` : `M${scale.x(x)},${yOf(y)}`));
  return svg("path", { class: "front", d: `${path.join("")}H${PLOT.right}` });
}

/** The place nearest to `[x, y]`, on its level if there is room, where a mark covers none of `taken`. */
function freePlace([x, y], taken) {
  const gap = 2 * MARK_RADIUS + 1, shifts = [0, 1, -1, 2, -2, 3, -3];
  const isFree = ([atX, atY]) =>
    atX >= PLOT.left && atX <= PLOT.width - MARK_RADIUS && atY >= PLOT.top && atY <= PLOT.bottom &&
    taken.every(([otherX, otherY]) => Math.hypot(atX - otherX, atY - otherY) >= gap - 0.5);
  return shifts.flatMap((down) => shifts.map((right) => [x + right * gap, y + down * gap])).find(isFree) ?? [x, y];
}

/** A link for each cell. Few are numbered as in the legend, and moved apart; among many, a click takes the nearest. */
function cellMarks(drawn, placeOf, hintOf) {
  const group = peers(drawn[0]), isNamed = group.length <= MOST_NAMED, places = [];
  for (const cell of drawn) places.push(isNamed ? freePlace(placeOf(cell), places) : placeOf(cell));
  const nearest = (event) => {
    const at = new DOMPoint(event.clientX, event.clientY).matrixTransform(event.currentTarget.getScreenCTM().inverse());
    const distances = places.map(([x, y]) => Math.hypot(x - at.x, y - at.y));
    return drawn[distances.indexOf(Math.min(...distances))];
  };
  const whiskers = isNamed && drawn.map((cell, place) => {
    const [x, y] = placeOf(cell), [low, high] = cell.interval.map(yOf);
    return svg("g", { class: cell.verdict }, line("whisker", x, low, x, high), line("whisker", x, y, ...places[place]));
  });
  const marks = drawn.map((cell, place) => {
    const [x, y] = places[place], hint = hintOf(cell);
    const click = (event) => follow(event, { cell: (event.detail ? nearest(event) : cell).number });
    return svg(
      "a", { class: `mark ${cell.verdict}`, href: `#cell=${cell.number}`, "aria-label": inert(hint), click }, svg("title", {}, hint),
      svg("circle", { cx: x, cy: y, r: MARK_RADIUS }), words(x, y + 4, "middle", isNamed ? group.indexOf(cell) + 1 : SIGNS[cell.verdict]),
    );
  });
  return [whiskers, marks];
}

function scatter(title, group, measure, unit, limits = []) {
  const known = group.filter((cell) => cell.score !== undefined && Number.isFinite(measure(cell)));
  if (!known.length) return null;
  known.sort((one, other) => measure(one) - measure(other) || other.score - one.score);
  const front = [];
  for (const cell of known) if (!front.length || cell.score > front.at(-1).score) front.push(cell);
  // The limits up to the first that holds them all.
  const marked = limits.filter((_, place) => !place || limits[place - 1][1] < measure(known.at(-1)));
  const scale = axis([...known.map(measure), ...marked.map(([, limit]) => limit)], limits.length ? 2 ** 30 : 1);
  const drawn = distinct([...front, ...known.filter((_, place) => place % Math.ceil(known.length / MOST_MARKS) === 0)]);
  const bar = yOf(known[0].min_score);
  const best = front.slice(-4).map((cell) => `${label(cell)} (${score(cell)}, ${unit(measure(cell))})`).join("; ");
  const thinned = drawn.length < known.length ? ` ${count(drawn.length)} of ${count(known.length)} cells are drawn.` : "";
  return plot(
    title, scale, unit, `Pareto front: ${front.length > 4 ? "…; " : ""}${best}.${thinned}`,
    line("limit", PLOT.left, bar, PLOT.right, bar), words(PLOT.left + 3, bar - 3, "start", "needed"),
    marked.map(([name, limit]) => [
      line("limit", scale.x(limit), PLOT.top, scale.x(limit), PLOT.bottom), words(scale.x(limit), PLOT.top - 4, "end", name),
    ]),
    steps(front.map((cell) => [measure(cell), cell.score]), scale),
    cellMarks(
      drawn, (cell) => [scale.x(measure(cell)), yOf(cell.score)],
      (cell) => `${label(cell)}: ${cell.verdict}, ${score(cell)}, ${unit(measure(cell))}`,
    ),
  );
}

/** A single model stands at 100% if a cascade hands on to it, at 0 if one begins with it, and else nowhere. */
function handedOn(cell, group) {
  if (cell.escalated !== undefined) return cell.escalated;
  const cascades = group.filter((each) => each.escalated !== undefined);
  if (cascades.some((each) => each.escalates_to.includes(cell.model))) return 1;
  return cascades.some((each) => each.model === cell.model) ? 0 : NaN;
}

function plotsSection() {
  const groups = [...tasks.values()], body = el("div", {});
  const draw = () => {
    const group = groups[select.selectedIndex];
    const plots = nodes([
      scatter("Score against peak memory", group, (cell) => held(cell) || NaN, size, Object.entries(report.classes)),
      scatter("Score against cost of 1,000 requests", group, (cell) => cell.cost_per_trial_usd * 1000, dollars),
      group.some((cell) => cell.escalated !== undefined) &&
        scatter("Score against the share handed on", group, (cell) => handedOn(cell, group), share),
      scatter("Score against median time in the model", group, (cell) => cell.seconds, seconds),
    ]);
    const entry = (cell) => el("li", { class: cell.verdict }, `${SIGNS[cell.verdict]} `, opener(cell));
    const legend = group.length <= MOST_NAMED && el("ol", { class: "legend" }, group.map(entry));
    show(body, plots.length ? [el("div", { class: "plots" }, plots), legend] : soft("No cell here has a score."));
  };
  const [picker, select] = choice("Agent and suite", "plot", groups.map((group) => task(group[0])), draw);
  draw();
  const key =
    "✓ passes, ✗ fails, ? is undecided. The solid line is the Pareto front. A mark that would cover another is moved, " +
    "and tied to its interval. Times are as run, under this run's load.";
  return section("plots", "Trade-offs", groups.length > 1 && el("div", { class: "controls" }, picker), body, soft(key));
}

function progressPlot(target) {
  if (!target.curve.length) return null;
  const scale = axis([0, ...target.curve.map(([calls]) => calls)]), [calls, best] = target.curve.at(-1);
  const description = `Best on validation: ${share(best)}, after ${counted(calls, "call")}.`;
  return plot(`Search on ${target.model}, by calls`, scale, (x) => count(Math.round(x)), description, steps(target.curve, scale));
}

function thresholdPlot({ fit }) {
  if (!fit) return null;
  const scale = axis([1 / 1.1, 0]), [x, y] = [scale.x(fit.escalated), yOf(fit.score)];
  const path = fit.curve.map(([handed, passed], place) => `${place ? "L" : "M"}${scale.x(handed)},${yOf(passed)}`).join("");
  const found = `${share(fit.score)}, with ${share(fit.escalated)} handed on`;
  return plot(
    `Score against the share handed on to ${fit.to}`, scale, share,
    `On ${counted(fit.cases, "case")} outside the test. At the threshold ${fit.below}: ${found}.`,
    svg("path", { class: "front", d: path }), line("limit", x, y, x, PLOT.bottom),
  );
}
