// One cell, from its failures down to a transcript, and beside another.

const dialog = el("dialog", { "aria-labelledby": "cell-title", close: () => !dialog.open && chosenFrom(cells, "cell") && go({}) });
const CONTROL_NAMES = { nothing: "doing nothing", constant: "a constant answer", nearest: "the nearest example" };
const part = (id, title, ...children) => el("div", { id }, el("h3", {}, title), children);
/** As the counts compare answers. */
const plain = (text) => [...(text ?? "")].slice(0, 200).join("").trim().toLowerCase();

/** Shows the cell or the slice that the address names, or else closes. */
function showDialog() {
  const cell = chosenFrom(cells, "cell");
  if (!cell) return dialog.close();
  const heading = el("h2", { id: "cell-title" }, `${task(cell)}: ${label(cell)}`);
  show(dialog, el("div", { class: "spread" }, heading, el("button", { click: () => go({}) }, "Close")), sliceView(cell) ?? cellView(cell));
  if (!dialog.open) dialog.showModal();
  dialog.querySelector("button").focus();
  dialog.scrollTop = 0;
}

function cellView(cell) {
  const rateOf = (value) => (value === null ? "not measured" : ranked(value, share(value)));
  const tries = Object.keys(cell.pass_at_k).map((k) => [k, rateOf(cell.pass_at_k[k]), rateOf(cell.pass_hat_k[k])]);
  const dimensions = Object.entries(cell.dimensions ?? {}).map(([name, value]) => [name, rateOf(value)]);
  const controls = Object.entries(cell.controls).map(([name, value]) => [own(CONTROL_NAMES, name) ?? name, rateOf(value)]);
  const result = `${score(cell)}${cell.interval ? ` (${interval(cell)})` : ""}, and ${share(cell.min_score)} is needed. `;
  const speed = cell.trials_per_second && `${rate(cell.trials_per_second)} trials and ${rate(cell.tokens_per_second ?? 0)} tokens a second`;
  return [
    el("p", {}, verdict(cell), " ", result, `${count(cell.passed)} passed, ${count(cell.failed)} failed, ${count(cell.errors)} in error.`),
    soft(cell.notes.join("; ")),
    facts([["engine", cell.engine], ["precision", cell.served_precision], ["speed", speed]]),
    folded({}, "Instructions and examples", () => verbatim(report.prompts[cell.strategy])),
    controls.length > 0 && part("controls", "What needs no model", table(["control", "score"], controls)),
    tries.length > 0 && part("repeats", "Repeats", table(["k", "pass@k: any of k passes", "pass^k: all k pass"], tries)),
    dimensions.length > 0 && part("dimensions", "Dimensions", table(["dimension", "passed"], dimensions)),
    checkScores(cell), faults(cell), confusions(cell), wrongAnswers(cell), confusionTable(cell), trialGroups(cell), flaky(cell), beside(cell),
    cell.wire.length > 0 && part("wire", "What the framework changed in the requests", wireTable([cell])),
  ];
}

/** A table whose last column counts trials, and lists them on a click. `describe` gives an item's row and which trials are its. */
function countsTable(cell, header, items, noun, describe) {
  const list = el("div", { class: "listed", tabindex: -1 });
  const row = (item) => {
    const { entries, name, trials, test } = describe(item);
    const click = () => {
      show(list, el("h3", {}, name), trialList(cell, trials, test));
      list.focus({ preventScroll: true });
      list.scrollIntoView({ block: "nearest" });
    };
    return [...entries, ranked(trials, trials ? el("button", { class: "link figure", click }, counted(trials, "trial")) : "none")];
  };
  return [table(header, items, { row, perPage: 10, noun }), list];
}

function checkScores(cell) {
  if (!cell.checks) return null;
  const barsFirst = ([, one], [, two]) => !one.min_score - !two.min_score || (one.score ?? 2) - (two.score ?? 2);
  const describe = ([place, check]) => ({
    entries: [
      wrapped(check.id), check.kind, ...scoreColumns({ min_score: 0, ...check }), amount(check.min_score, share),
      check.verdict && verdict(check), tally(check.cases),
    ],
    name: `Failed ${check.id}`, trials: check.failed, test: (trial) => trial.marks[place] === "0",
  });
  const header = ["name", "kind", "score", "interval", "needs", "verdict", "cases", "failed"];
  return part("checks", "Checks and fields", countsTable(cell, header, [...cell.checks.entries()].sort(barsFirst), "score", describe));
}

function faults(cell) {
  const describe = ([cause, tool, argument, trials]) => ({
    entries: [cause.replaceAll("_", " "), tool && wrapped(tool), argument && wrapped(argument)],
    name: [cause.replaceAll("_", " "), tool, argument].filter(Boolean).join(": "), trials,
    test: (trial) => trial.causes.some((each) => each[0] === cause && each[1] === tool && each[2] === argument),
  });
  const header = ["fault", "tool", "argument", "in"];
  return cell.causes && part("causes", "The commonest faults in tool calls", countsTable(cell, header, cell.causes, "fault", describe));
}

const answered = (trial, said) => trial.status === "failed" && !trial.only_search_failed && plain(trial.output) === said;

function confusions(cell) {
  const describe = ([wanted, said, trials]) => ({
    entries: [wrapped(wanted), wrapped(said)], name: `${wanted} → ${said}`, trials,
    test: (trial, number) => answered(trial, said) && plain(caseAt(cell, number)[2]) === wanted,
  });
  return cell.pairs && part("pairs", "The commonest confusions", countsTable(cell, ["expected", "answered", "in"], cell.pairs, "pair", describe));
}

function wrongAnswers(cell) {
  const describe = ([said, trials, isLabel]) => ({
    entries: [wrapped(said), isLabel !== null && (isLabel ? "yes" : "no")], name: `Answered ${said}`, trials,
    test: (trial) => answered(trial, said),
  });
  const counts = () => countsTable(cell, ["answered", "expected of some case", "in"], cell.wrong_answers, "answer", describe);
  return cell.wrong_answers && part("wrong-answers", "The commonest wrong answers", counts());
}

function confusionTable(cell) {
  if (!cell.confusion) return null;
  const labels = distinct(cell.confusion.flatMap(([wanted, got]) => (got === null ? [wanted] : [wanted, got]))).sort();
  const counts = new Map(cell.confusion.map(([wanted, got, number]) => [JSON.stringify([wanted, got]), number]));
  const entry = (wanted, got, number = counts.get(JSON.stringify([wanted, got]))) =>
    !number ? "·" : wanted === got ? figure(`✓ ${count(number)}`) : el("b", { class: "FAIL" }, count(number));
  const rows = labels.map((wanted) => [wanted, ...[...labels, null].map((got) => entry(wanted, got))]);
  const header = ["expected ↓, answered →", ...labels, "anything else"];
  return part("confusion", "Confusion table", table(header, rows, { sorts: false, stacks: false }));
}

function trialGroups(cell) {
  if (!cell.kinds) return null;
  const groups = cell.kinds.map(([kind, number], place) => {
    const name = kind === "error" ? "in error" : own(report.flags, kind) ?? kind;
    const list = () => trialList(cell, number, (trial) => trial.kinds.includes(kind));
    return folded(place ? {} : { open: "" }, el("b", {}, `${count(number)} ${name}`), list);
  });
  const overlap = cell.kinds.reduce((sum, [, number]) => sum + number, 0) > cell.trials;
  return part("trials", "Trials", groups, overlap && soft("A trial with a flag is also listed by how it ended."));
}

function flaky(cell) {
  if (!cell.flaky) return null;
  const marks = (position) => cell.outcomes.slice(position * cell.repeats, (position + 1) * cell.repeats);
  const positions = [...passes(cell).keys()].filter((position) => marks(position).includes("p") && marks(position).includes("f"));
  const row = (position) => {
    const passed = marks(position).split("p").length - 1, trial = repeatAt(cell, position, false);
    return [
      ...caseOf(cell, position).slice(1).map((text) => text && wrapped(brief(text, 400))), ranked(passed, figure(`${passed} of ${cell.repeats}`)),
      trial?.status === "failed" ? verbatim(trial.output) : soft("not in this page"),
    ];
  };
  const kept = positions.filter((position) => caseOf(cell, position)), header = ["input", "expected", "passed", "a wrong answer"];
  return part("flaky", "Flaky cases", table(header, kept, { row, perPage: 20, noun: "case" }), notHeld(positions.length - kept.length));
}

function beside(cell) {
  const others = peers(cell).filter((other) => other !== cell && other.outcomes);
  if (!others.length || !cell.outcomes) return null;
  const body = el("div", {});
  const draw = () => {
    const other = others[select.selectedIndex - 1];
    if (!other) return show(body);
    const pair = compare(cell, other), { better, worse, cases } = pair;
    const summary = `This cell is better on ${count(better.length)} and worse on ${count(worse.length)} of ${counted(cases, "case")}: `;
    show(body, el("p", {}, summary, difference(pair)), sideBySide(cell, other, [...worse, ...better]));
  };
  const [picker, select] = choice("Beside", "beside", ["choose a cell", ...others.map(label)], draw, ["", ...others.map((other) => other.number)]);
  draw();
  return part("beside", "Where two cells differ", picker, body);
}

function wireTable(group) {
  const rows = group.flatMap((cell) =>
    cell.wire.map((each) => [cell.adapter, `${each.change} ${each.path}`, each.reference, each.sent, each.harmless ? "no" : "yes"]),
  );
  const once = [...new Map(rows.map((row) => [JSON.stringify(row.slice(0, 2)), row])).values()];
  return table(["adapter", "change", "reference", "sent", "reaches the model"], once);
}
