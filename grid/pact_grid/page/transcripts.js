// The trials that the page holds: alone, in lists, and two cells side by side.

const trialOf = (cell, trial) => report.trials[cell.number]?.[trial];
const caseOf = (cell, position) => own(report.cases, cell.suite)?.[position];
const caseAt = (cell, trial) => caseOf(cell, Math.floor(trial / cell.repeats));
const notHeld = (number) => number > 0 && soft(`${count(number)} more ${number === 1 ? "is" : "are"} not in this page.`);
const OUTCOMES = { passed: ["PASS", "✓ passed"], failed: ["FAIL", "✗ failed"], error: ["UNDECIDED", "? in error"] };

function caseFacts(cell, [id, input, expected], repeat = "") {
  return [["case", id + repeat], [cell.user ? "input, or the user's script" : "input", verbatim(input)], ["expected", expected && verbatim(expected)]];
}

function trialFacts(cell, trial) {
  const checks = trial.checks.map(([name, passed, reason]) => [name, [passed ? "✓ passed" : "✗ failed", reason && `: ${reason}`]]);
  const wrong = (cell.checks ?? []).filter((check, place) => check.kind === "field" && trial.marks[place] === "0");
  return [
    ...trial.steps.map(([who, text]) => [who, verbatim(text)]), ["answer", verbatim(trial.output)], ["error", verbatim(trial.error)],
    ...checks, ["wrong fields", wrong.map((check) => check.id).join(", ")],
  ];
}

/** Its content is drawn when it is first opened. */
function folded(attributes, summary, content) {
  const fill = () => details.children.length === 1 && details.append(...nodes([content()]));
  const details = el("details", { ...attributes, toggle: fill }, el("summary", { click: fill }, summary));
  if (details.open) fill();
  return details;
}

function transcript(cell, number) {
  const trial = trialOf(cell, number), found = caseAt(cell, number);
  const repeat = cell.repeats > 1 ? `, repeat ${(number % cell.repeats) + 1}` : "";
  const said = trial.output || trial.error || trial.steps.findLast(([who]) => who === "tool call")?.[1] || "(empty)";
  const summary = [brief(found[1]), el("span", { class: "soft" }, ` → ${brief(said, 60)}`)];
  return folded({ class: "trial" }, summary, () => facts([...caseFacts(cell, found, repeat), ...trialFacts(cell, trial)]));
}

/** The cell's trials that pass `test`, of which the run has `total`. */
function trialList(cell, total, test) {
  const kept = Object.entries(report.trials[cell.number] ?? {}).filter(([number, trial]) => test(trial, +number));
  return [paged(kept, 20, "trial", (page) => page.map(([number]) => transcript(cell, +number))), notHeld(total - kept.length)];
}

/** One repeat of a case: if there is one, a repeat that passed or one that did not, as asked. */
function repeatAt(cell, position, passed) {
  const trials = Array.from({ length: cell.repeats }, (_, repeat) => trialOf(cell, position * cell.repeats + repeat)).filter(Boolean);
  return trials.find((trial) => (trial.status === "passed") === passed) ?? trials[0];
}

/** Two cells' transcripts of the cases at `positions`, of which the run has `total`. */
function sideBySide(cell, other, positions, total = positions.length) {
  const side = (one, two, position) => {
    const passed = passes(one)[position], trial = repeatAt(one, position, passed > passes(two)[position]);
    const [kind, words] = OUTCOMES[trial?.status] ?? [];
    const repeats = one.repeats > 1 && passed != null && el("span", { class: "soft" }, ` (${passed} of ${one.repeats} repeats passed)`);
    const told = trial ? [el("div", { class: kind }, words, repeats), facts(trialFacts(one, trial))] : soft("not in this page");
    return el("div", {}, el("b", {}, label(one)), told);
  };
  const both = (position) => el(
    "div", { class: "case" }, facts(caseFacts(cell, caseOf(cell, position))),
    el("div", { class: "sides" }, side(cell, other, position), side(other, cell, position)),
  );
  const kept = positions.filter((position) => caseOf(cell, position));
  return [paged(kept, 10, "case", (page) => page.map(both)), notHeld(total - kept.length)];
}
