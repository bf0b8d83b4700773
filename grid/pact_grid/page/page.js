// The page, from the decision down to its evidence.

function recommendationSection() {
  const standing = ({ agent, chosen }) => {
    if (chosen) return chosen.proven ? ["PASS", "proven"] : ["UNDECIDED", "passes, not proven"];
    const isPart = cells.some((cell) => cell.agent === agent && cell.part_of && cell.verdict === "UNDECIDED");
    return isPart ? ["UNDECIDED", "only some cases were run"] : ["FAIL", "nothing to ship"];
  };
  const contenders = new Map(report.recommendations.map((each, place) => [each, report.contenders[place]]));
  const card = (each, [kind, words] = standing(each)) =>
    el(
      "div", { class: `card ${kind}` }, el("h3", {}, `${SIGNS[kind]} ${each.agent}: ${words}`), el("p", {}, each.sentence),
      contenders.get(each) && el("p", { class: "open" }, `? This run is not finished, so the choice may yet go to ${contenders.get(each)}.`),
      each.chosen?.cells.map((number) => [opener(cells[number], `See its cases in ${cells[number].suite}`), " "]),
    );
  const all = report.recommendations, cards = (page) => page.map((each) => card(each));
  const fewest = Object.entries(report.fewest_models).map(([model, agents]) => `${model} (${agents.join(", ")})`);
  const covered = all.every((each) => each.chosen) ? "every agent" : "the agents that have a pass";
  return all.length > 0 && section(
    "recommendations", "What to ship",
    all.length > 10 ? paged(all, 10, "agent", cards) : cards(all),
    all.length > 1 && fewest.length > 0 && el("p", { id: "fewest" }, `The fewest models that cover ${covered}: ${fewest.join("; ")}.`),
    costs(all),
  );
}

function costs(advice) {
  const price = (option) => option?.cost_per_request_usd ?? NaN, money = (sum) => (Number.isNaN(sum) ? "unknown" : dollars(sum));
  if (advice.every((each) => Number.isNaN(price(each.today)) && Number.isNaN(price(each.chosen)))) return null;
  const totals = [el("b", {}), el("b", {})];
  const lines = advice.map((each) => ({
    each, sums: [el("span", {}), el("span", {})], fault: el("div", { class: "FAIL", role: "alert" }),
    volume: el("input", { type: "number", min: 0, value: each.volume ?? "", "aria-label": inert(`Requests a month of ${each.agent}`), input: () => total() }),
  }));
  const requests = ({ volume }) => (volume.validity.valid ? volume.valueAsNumber : NaN);
  const total = () => {
    for (const { volume, fault } of lines) show(fault, !volume.validity.valid && "Enter a whole number, 0 or more.");
    ["today", "chosen"].forEach((which, column) => {
      // An agent with nothing to ship stays where it is.
      const monthly = lines.map((entry) => price(entry.each[which] ?? entry.each.today) * requests(entry));
      lines.forEach(({ sums }, row) => show(sums[column], money(monthly[row])));
      show(totals[column], money(monthly.reduce((sum, part) => sum + part)));
    });
  };
  total();
  const named = (option, otherwise) => el("div", { class: "soft" }, option ? label(option) : otherwise);
  const rows = lines.map(({ each, volume, fault, sums }) => [
    each.agent, [volume, fault], [sums[0], named(each.today, "not in this run")], [sums[1], named(each.chosen, "as today")],
  ]);
  const header = ["agent", "requests a month", "a month, today", "a month, as recommended"];
  return el("div", { id: "costs" }, table(header, lines.length > 1 ? [...rows, ["all", "", ...totals]] : rows, { sorts: false }));
}

function campaignSection({ campaign }) {
  const outcome = (target) => [
    el("p", {}, el("b", {}, `${target.accepted ? "✓ Accepted" : "✗ Not accepted"} for ${target.model}`), `: ${target.reason}`),
    el("div", { class: "plots" }, progressPlot(target), thresholdPlot(target)),
    target.diff && el("details", {}, el("summary", {}, "The change"), verbatim(target.diff)),
  ];
  return campaign && section(
    "campaign", "Campaign", soft(`${campaign.optimizer}: ${count(campaign.model_calls)} of ${counted(campaign.budget, "call")}.`),
    campaign.targets.map(outcome),
  );
}

function conformanceSection({ conformance }) {
  if (!conformance) return cells.some((cell) => cell.wire.length) && section("conformance", "Wire diffs", wireTable(cells));
  const tables = conformance.tables.map(([title, [header, ...rows]]) => [el("h3", {}, title), table(header, rows)]);
  return section("conformance", "Conformance", el("p", {}, conformance.summary), tables);
}

function hardwareSection() {
  const measured = (found) => found && [
    `${found.evidence} on ${found.platform}: `, found.peak_bytes ? size(found.peak_bytes) : "no peak",
    `, at ${count(found.concurrency)} × ${count(found.context)} tokens`,
    found.ceiling_bytes && `; ${found.fits ? "fits" : "is not shown to fit"} under a ceiling of ${size(found.ceiling_bytes)}`,
    found.load_seconds && `; starts in ${seconds(found.load_seconds)}`,
    found.tokens_per_second && `; ${+found.tokens_per_second.toPrecision(3)} tokens a second`, found.notes.map((note) => `; ${note}`),
  ];
  const row = (cell) => [
    opener(cell), `${cell.engine} ${cell.engine_version}`, cell.served_precision,
    el("span", { class: "soft" }, Object.entries(cell.engine_settings).map((pair) => pair.join(" ")).join(", ")),
    amount(cell.peak_rss_bytes, size) || "not measured", amount(cell.peak_gpu_bytes, size),
    figure(cell.hardware_class ?? "none claimed"), amount(cell.trials_per_second, rate), amount(cell.tokens_per_second, rate), measured(cell.measured),
  ];
  const served = cells.filter((cell) => cell.engine);
  const header = [
    "cell", "engine", "precision", "its settings", "peak RSS", "GPU memory", "class", "trials a second", "tokens a second", "by pact measure",
  ];
  return served.length > 0 && section(
    "hardware", "Hardware", table(header, served, { row, perPage: 20, noun: "cell" }),
    soft("A peak counts the engine's whole process tree and its worker."),
  );
}

function switchTheme() {
  const root = document.documentElement.dataset;
  root.theme = (root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches) ? "light" : "dark";
}

function sections() {
  return [
    conformanceFirst(recommendationSection(), campaignSection(report), matrixSection(), slicesSection(), plotsSection()), hardwareSection(),
    section(
      "run", "This run", report.remarks.map((text) => el("p", {}, text)),
      soft(`To reproduce it, in the workspace whose digest is ${report.workspace_digest}:`),
      el("pre", { class: "box", tabindex: 0 }, report.conformance ? "pact conform" : report.command),
    ),
    report.left_out.length > 0 && section(
      "left-out", "Left out of this page", el("ul", {}, report.left_out.map((text) => el("li", {}, text))),
      soft("pact sql and pact trace read all of the run."),
    ),
  ];
}

/** A conformance run is about adapters, and has no agent to ship. */
function conformanceFirst(advice, ...sections) {
  return report.conformance ? [conformanceSection(report), sections] : [advice, sections, conformanceSection(report)];
}

const main = el("main", {}, sections());
document.body.append(
  el(
    "header", { class: "spread" },
    el("div", {}, el("h1", {}, `Portability Report: ${report.workspace ?? "workspace"}`), soft(`${report.started.slice(0, 10)}, run ${report.run}`)),
    el("button", { click: switchTheme }, "Light or dark"),
  ),
  main, dialog,
);
showDialog();
addEventListener("popstate", () => {
  const before = behindDialog();
  view = addressed();
  // Left as it is, the page keeps its place and its focus.
  if (behindDialog() !== before) show(main, sections());
  showDialog();
});
