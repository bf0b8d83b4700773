// One cell, from its failures down to a transcript, and beside another.

const dialog = el("dialog", { "aria-labelledby": "cell-title" });
const trialOf = (cell, trial) => report.trials[cell.number]?.[trial];
const caseOf = (cell, position) => (Object.hasOwn(report.cases, cell.suite) ? report.cases[cell.suite][position] : undefined);
const brief = (text, most = 110) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
const facts = (pairs) => el("dl", {}, pairs.map(([name, value]) => value && [el("dt", {}, name), el("dd", {}, value)]));
const verbatim = (text) => text != null && el("pre", {}, text || "(empty)");

function openCell(cell) {
  const heading = el("h2", { id: "cell-title" }, `${task(cell)}: ${label(cell)}`);
  const tries = Object.keys(cell.pass_at_k).map((k) => [k, share(cell.pass_at_k[k]), share(cell.pass_hat_k[k])]);
  const dimensions = Object.entries(cell.dimensions ?? {}).map(([name, rate]) => [name, rate === null ? "not measured" : share(rate)]);
  const result = `${score(cell)}${cell.interval ? ` (${interval(cell)})` : ""}, and ${share(cell.min_score)} is needed. `;
  show(
    dialog,
    el("div", { class: "spread" }, heading, el("button", { click: () => dialog.close() }, "Close")),
    el("p", {}, verdict(cell), " ", result, `${count(cell.passed)} passed, ${count(cell.failed)} failed, ${count(cell.errors)} in error.`),
    soft(cell.notes.join("; ")),
    el("details", {}, el("summary", {}, "Instructions and examples"), verbatim(report.prompts[cell.strategy])),
    tries.length > 0 && [el("h3", {}, "Repeats"), table(["k", "pass@k: any of k passes", "pass^k: all k pass"], tries)],
    dimensions.length > 0 && [el("h3", {}, "Dimensions"), table(["dimension", "passed"], dimensions)],
    confusion(cell), failures(cell), flaky(cell), sideBySide(cell),
    cell.wire.length > 0 && [el("h3", {}, "What the framework changed in the requests"), wireTable([cell])],
  );
  dialog.showModal();
  dialog.scrollTop = 0;
}

function confusion(cell) {
  if (!cell.confusion) return null;
  const labels = distinct(cell.confusion.flatMap(([wanted, got]) => (got === null ? [wanted] : [wanted, got]))).sort();
  const counts = new Map(cell.confusion.map(([wanted, got, number]) => [JSON.stringify([wanted, got]), number]));
  const entry = (wanted, got, number = counts.get(JSON.stringify([wanted, got]))) =>
    !number ? "·" : wanted === got ? figure(`✓ ${count(number)}`) : el("b", { class: "FAIL" }, count(number));
  const rows = labels.map((wanted) => [wanted, ...[...labels, null].map((got) => entry(wanted, got))]);
  const header = ["expected ↓, answered →", ...labels, "anything else"];
  return el("div", { id: "confusion" }, el("h3", {}, "Confusion table"), table(header, rows));
}

function failures(cell) {
  if (!cell.kinds) return null;
  const own = Object.entries(report.trials[cell.number] ?? {});
  const groups = cell.kinds.map(([kind, number], place) => {
    const kept = own.filter(([, trial]) => trial.kind === kind);
    const name = kind === "error" ? "in error" : report.flags[kind] ?? kind;
    const list = paged(kept, 20, "trial", (page) => page.map(([trial]) => transcript(cell, +trial)));
    const rest = kept.length < number && soft(`${count(number - kept.length)} more are not in this page.`);
    return el("details", place ? {} : { open: "" }, el("summary", {}, el("b", {}, `${count(number)} ${name}`)), list, rest);
  });
  return el("div", { id: "failures" }, el("h3", {}, "What did not pass"), groups);
}

function transcript(cell, number) {
  const trial = trialOf(cell, number), [id, input, expected] = caseOf(cell, Math.floor(number / cell.repeats));
  const repeat = cell.repeats > 1 ? `, repeat ${(number % cell.repeats) + 1}` : "";
  const checks = trial.checks.map(([metric, passed, reason]) => [metric, [passed ? "✓ passed" : "✗ failed", reason && `: ${reason}`]]);
  return el(
    "details", { class: "trial" }, el("summary", {}, brief(input), el("span", { class: "soft" }, ` → ${brief(trial.output ?? trial.error, 60)}`)),
    facts([
      ["case", id + repeat], ["input", verbatim(input)], ...trial.steps.map(([who, text]) => [who, verbatim(text)]),
      ["answer", verbatim(trial.output)], ["expected", expected && verbatim(expected)], ["error", verbatim(trial.error)], ...checks,
    ]),
  );
}

/** The answer of one repeat that passed, or of one that did not. */
function answerAt(cell, position, passed) {
  const trials = Array.from({ length: cell.repeats }, (_, repeat) => trialOf(cell, position * cell.repeats + repeat));
  const found = trials.find((trial) => trial && (trial.status === "passed") === passed);
  return [passed ? "✓ passed" : "✗ failed", found ? verbatim(found.output) : soft("not in this page")];
}

/** `columns` are titles, each with what it shows of a position. */
function caseTable(cell, positions, columns) {
  const kept = positions.filter((position) => caseOf(cell, position));
  const row = (position) => [...caseOf(cell, position).slice(1).map((text) => brief(text, 400)), ...columns.map(([, of]) => of(position))];
  return [
    paged(kept, 20, "case", (page) => table(["input", "expected", ...columns.map(([title]) => title)], page.map(row))),
    kept.length < positions.length && soft(`${count(positions.length - kept.length)} more are not in this page.`),
  ];
}

function flaky(cell) {
  if (!cell.flaky) return null;
  const marks = (position) => cell.outcomes.slice(position * cell.repeats, (position + 1) * cell.repeats);
  const positions = [...passes(cell).keys()].filter((position) => marks(position).includes("p") && marks(position).includes("f"));
  const columns = [
    ["passed", (position) => figure(`${marks(position).split("p").length - 1} of ${cell.repeats}`)],
    ["a wrong answer", (position) => answerAt(cell, position, false)],
  ];
  return el("div", { id: "flaky" }, el("h3", {}, "Flaky cases"), caseTable(cell, positions, columns));
}

function sideBySide(cell) {
  const others = cells.filter((other) => other !== cell && sameTask(cell, other) && other.outcomes);
  if (!others.length || !cell.outcomes) return null;
  const body = el("div", {});
  const [picker, select] = choice("Beside", ["choose a cell", ...others.map(label)], () => {
    const other = others[select.selectedIndex - 1];
    if (!other) return show(body);
    const pair = compare(cell, other);
    const side = (one, two) => [label(one), (position) => answerAt(one, position, passes(one)[position] > passes(two)[position])];
    const summary = `This cell is better on ${count(pair.better)} and worse on ${count(pair.worse)} of ${counted(pair.cases, "case")}: `;
    show(body, el("p", {}, summary, difference(pair)), caseTable(cell, pair.differing, [side(cell, other), side(other, cell)]));
  });
  return el("div", { id: "beside" }, el("h3", {}, "Where two cells differ"), picker, body);
}

function wireTable(group) {
  const rows = group.flatMap((cell) =>
    cell.wire.map((each) => [cell.adapter, `${each.change} ${each.path}`, each.reference, each.sent, each.harmless ? "no" : "yes"]),
  );
  const once = [...new Map(rows.map((row) => [JSON.stringify(row.slice(0, 2)), row])).values()];
  return table(["adapter", "change", "reference", "sent", "reaches the model"], once);
}
