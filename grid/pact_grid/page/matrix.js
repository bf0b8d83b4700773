// Every cell, a page at a time, against a baseline.

function matrixSection() {
  const body = el("div", {}), labels = distinct(cells.map(label));
  const rank = (cell) => Object.keys(SIGNS).indexOf(cell.verdict);
  const bestFirst = cells.toSorted(
    (one, two) => task(one).localeCompare(task(two)) || rank(one) - rank(two) || (two.score ?? 0) - (one.score ?? 0),
  );
  const header = [
    "cell", "agent × suite", "verdict", "score", "interval", "against the baseline", "engine", "peak memory", "class",
    "trials a second", "1,000 requests", "notes",
  ];

  const draw = () => {
    const wanted = search.value.toLowerCase().split(/\s+/);
    const shown = bestFirst.filter(
      (cell) =>
        filters.every(({ field, values, select }) => !select.selectedIndex || cell[field] === values[select.selectedIndex - 1]) &&
        wanted.every((word) => `${task(cell)} ${label(cell)} ${cell.verdict} ${cell.notes}`.toLowerCase().includes(word)),
    );
    const chosen = baseline.selectedIndex
      ? cells.filter((cell) => label(cell) === labels[baseline.selectedIndex - 1])
      : report.recommendations.flatMap((each) => each.today?.cells ?? []).map((number) => cells[number]);
    const baselines = new Map(chosen.map((cell) => [taskKey(cell), cell]));
    const row = (cell, base = baselines.get(taskKey(cell))) => [
      opener(cell), tasks.size > 1 && task(cell), ranked(rank(cell), verdict(cell)), ...scoreColumns(cell),
      base && (base === cell ? ranked(0, "the baseline") : difference(compare(cell, base))),
      cell.engine, amount(held(cell), size), cell.hardware_class && ranked(held(cell), figure(cell.hardware_class)),
      amount(cell.trials_per_second, rate),
      cell.cost_per_trial_usd !== undefined && ranked(cell.cost_per_trial_usd, dollars(cell.cost_per_trial_usd * 1000)),
      cell.notes.length > 0 && el("span", { class: "soft notes" }, cell.notes.join("; ")),
    ];
    show(body, table(header, shown, { row, perPage: 50, noun: "cell", key: "cells" }));
  };
  const redraw = () => {
    remember({ search: search.value, "cells-page": null });
    draw();
  };

  const filters = ["agent", "suite", "variant", "model", "precision", "adapter", "verdict"].map((field) => {
    const values = distinct(cells.map((cell) => cell[field])).filter(Boolean).sort();
    const [picker, select] = choice(field[0].toUpperCase() + field.slice(1), field, ["all", ...values], redraw);
    return { field, values, select, picker: values.length > 1 && picker };
  });
  const search = el("input", { type: "search", value: view.get("search") ?? "", input: redraw });
  const [baselinePicker, baseline] = choice("Baseline", "baseline", ["the agent as written", ...labels], draw);
  draw();
  const controls = el("div", { class: "controls" }, el("label", {}, "Search", search), filters.map((each) => each.picker), baselinePicker);
  const key = "Intervals are at 95%, or at the suite's confidence; the dashed mark is the score that is needed. Open a cell for its cases.";
  return section("matrix", "Every cell", controls, body, soft(key));
}
