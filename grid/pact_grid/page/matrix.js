// Every cell, a page at a time, against a baseline.

function intervalBar(cell) {
  if (!cell.interval) return null;
  const x = (value) => 3 + value * 84;
  return svg(
    "svg", { class: `bar ${cell.verdict}`, viewBox: "0 0 90 14", "aria-hidden": "true" },
    line("rule", x(0), 7, x(1), 7), line("span", x(cell.interval[0]), 7, x(cell.interval[1]), 7),
    line("limit", x(cell.min_score), 0, x(cell.min_score), 14), svg("circle", { cx: x(cell.score), cy: 7, r: 3, fill: "currentColor" }),
  );
}

function matrixSection() {
  const body = el("div", {}), severalTasks = cells.some((cell) => !sameTask(cell, cells[0]));
  const taskKey = (cell) => JSON.stringify([cell.agent, cell.suite]);
  const sizes = new Map([...Map.groupBy(cells, taskKey)].map(([key, group]) => [key, group.length]));
  const rank = (cell) => Object.keys(SIGNS).indexOf(cell.verdict), labels = distinct(cells.map(label));
  const ranked = cells.toSorted(
    (one, two) => task(one).localeCompare(task(two)) || rank(one) - rank(two) || (two.score ?? 0) - (one.score ?? 0),
  );

  const draw = () => {
    const wanted = search.value.toLowerCase().split(/\s+/);
    const shown = ranked.filter(
      (cell) =>
        filters.every(({ field, values, select }) => !select.selectedIndex || cell[field] === values[select.selectedIndex - 1]) &&
        wanted.every((word) => `${task(cell)} ${label(cell)} ${cell.verdict} ${cell.notes}`.toLowerCase().includes(word)),
    );
    const chosen = baseline.selectedIndex
      ? cells.filter((cell) => label(cell) === labels[baseline.selectedIndex - 1])
      : report.recommendations.flatMap((each) => each.today?.cells ?? []).map((number) => cells[number]);
    const baselines = new Map(chosen.map((cell) => [taskKey(cell), cell]));
    const row = (cell, base = baselines.get(taskKey(cell))) => [
      severalTasks && task(cell), opener(cell), verdict(cell),
      figure(score(cell), cell.measures === "agreement" && " agreement"), figure(intervalBar(cell), interval(cell)),
      base && (base === cell ? "the baseline" : difference(compare(cell, base), sizes.get(taskKey(cell)) - 1)),
      cell.engine, held(cell) > 0 && figure(size(held(cell))),
      cell.trials_per_second !== undefined && figure(cell.trials_per_second.toFixed(2)),
      cell.cost_per_trial_usd !== undefined && dollars(cell.cost_per_trial_usd * 1000),
      cell.notes.length > 0 && el("span", { class: "soft notes" }, cell.notes.join("; ")),
    ];
    const header = ["agent × suite", "cell", "verdict", "score", "interval", "against the baseline", "engine", "peak memory", "trials a second", "1,000 requests", "notes"];
    show(body, paged(shown, 50, "cell", (page) => table(header, page.map((cell) => row(cell)))));
  };

  const filters = ["agent", "suite", "variant", "model", "precision", "adapter", "verdict"].map((field) => {
    const values = distinct(cells.map((cell) => cell[field])).filter(Boolean).sort();
    const [picker, select] = choice(field[0].toUpperCase() + field.slice(1), ["all", ...values], draw);
    return { field, values, select, picker: values.length > 1 && picker };
  });
  const search = el("input", { type: "search", input: draw });
  const [baselinePicker, baseline] = choice("Baseline", ["the agent as written", ...labels], draw);
  draw();
  const controls = el("div", { class: "controls" }, el("label", {}, "Search", search), filters.map((each) => each.picker), baselinePicker);
  const key = "Intervals are at 95%, or at the suite's confidence; the dashed mark is the score that is needed. Open a cell for its cases.";
  return section("matrix", "Every cell", controls, body, soft(key));
}
