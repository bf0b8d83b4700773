// Scores by a column of the cases, and where a cell loses to its baseline. The figures are those of `pact report --by`.

const slicedColumn = () => report.slices.find(({ by }) => by === view.get("by")) ?? report.slices[0];

function slicesOf(column, cell) {
  const { baseline, rows } = column.cells[cell.number] ?? { rows: [] };
  return rows.map(([value, score, interval, cases, gain, worse, loses], place) => ({
    cell, place, score, interval, cases, gain, worse, loses, base: cells[baseline], verdict: loses ? "FAIL" : "",
    name: value === null ? "(all rarer values)" : value || "(empty)", baseScore: column.cells[baseline]?.rows[place]?.[1],
  }));
}

function sliceStanding({ cell, gain, loses }) {
  const reading = loses ? el("b", { class: "FAIL" }, " loses") : gain < 0 && !cell.part_of && el("span", { class: "soft" }, " may be noise");
  return gain !== undefined && ranked(gain, figure(points(gain)), reading);
}

function slicesSection() {
  const sliced = cells.filter((cell) => report.slices.some((column) => column.cells[cell.number]));
  if (!sliced.length) return null;
  const body = el("div", {}), nameOf = (cell) => (tasks.size > 1 ? `${task(cell)}: ${label(cell)}` : label(cell));
  const draw = () => {
    const column = slicedColumn(), chosen = select.selectedIndex ? [sliced[select.selectedIndex - 1]] : sliced;
    const all = chosen.flatMap((cell) => slicesOf(column, cell)).filter((slice) => slice.score !== null);
    const lossesFirst = (one, two) => !one.loses - !two.loses || (one.gain ?? 2) - (two.gain ?? 2) || one.score - two.score;
    const row = (slice) => [
      link({ by: column.by, cell: slice.cell.number, slice: slice.place }, wrapped(slice.name)), el("span", { class: "name" }, nameOf(slice.cell)),
      ...scoreColumns(slice), tally(slice.cases),
      slice.base && ranked(slice.baseScore, figure(score({ score: slice.baseScore })), el("span", { class: "soft" }, ` ${label(slice.base)}`)),
      sliceStanding(slice),
    ];
    const header = ["value", "cell", "score", "interval", "cases", "the baseline", "against the baseline"];
    const losses = all.filter((slice) => slice.loses).length;
    const compared = all.filter((slice) => slice.base && !slice.cell.part_of), unsure = compared.filter((slice) => slice.gain < 0).length - losses;
    const summary = [
      `By ${column.by}, ${count(losses)} of ${counted(compared.length, "slice")} ${losses === 1 ? "loses" : "lose"} to the baseline beyond noise.`,
      unsure > 0 && ` In ${count(unsure)}${losses ? " more" : ""} the score is lower, but that may be noise.`,
    ];
    const rows = table(header, all.sort(lossesFirst), { row, perPage: 10, noun: "slice", key: "slices" });
    const untested = all.some((slice) => slice.base && slice.cell.part_of) && el("p", {}, "Where only some cases were run, no loss is tested.");
    show(body, compared.length > 0 && el("p", {}, summary), untested, rows);
  };
  const redraw = () => {
    remember({ "slices-page": null });
    draw();
  };
  const names = report.slices.map(({ by }) => by);
  const [columnPicker] = choice("Column", "by", names, redraw, names);
  const [cellPicker, select] = choice("Slices of", "slices-of", ["all cells", ...sliced.map(nameOf)], redraw);
  draw();
  const key = "Open a value for its transcripts, beside the baseline's. “Loses” allows for all slices of all cells by this column.";
  return section("slices", "Slices", el("div", { class: "controls" }, columnPicker, sliced.length > 1 && cellPicker), body, soft(key));
}

/** The slice that the address names, if it names one: the cases that the cell lost come first. */
function sliceView(cell) {
  const column = slicedColumn(), slice = column && chosenFrom(slicesOf(column, cell), "slice");
  if (!slice) return null;
  const { base } = slice, positions = own(column.positions, cell.suite)[slice.place], among = new Set(positions);
  const gain = (position) => {
    const both = [cell, base].map((each) => passes(each)[position] ?? NaN);
    return both[0] - both[1] || 0;
  };
  const isOurs = (_, number) => among.has(Math.floor(number / cell.repeats));
  const graded = positions.filter((position) => /[pf]/.test(cell.outcomes.slice(position * cell.repeats, (position + 1) * cell.repeats)));
  const against = slice.gain !== undefined && [` It is worse than ${label(base)} on ${count(slice.worse)}: `, sliceStanding(slice)];
  return part(
    "slice", `${column.by}: ${slice.name}`,
    el("p", {}, `${score(slice)} (${interval(slice)}) on ${counted(slice.cases, "case")}.`, against), el("p", {}, opener(cell, "See the whole cell")),
    base
      ? sideBySide(cell, base, graded.toSorted((one, two) => !gain(one) - !gain(two) || gain(one) - gain(two)), slice.cases)
      : trialList(cell, slice.cases * cell.repeats, isOurs),
  );
}
