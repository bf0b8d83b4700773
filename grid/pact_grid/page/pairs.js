// Two cells on the same cases, as `pact.verdicts.paired` compares them. The reader chooses the two.

/** How many repeats of each case passed; null where one of them was not graded. */
function passes(cell) {
  if (!cell.passes) {
    const outcomes = cell.outcomes ?? "";
    cell.passes = [];
    for (let start = 0; start + cell.repeats <= outcomes.length; start += cell.repeats) {
      const marks = outcomes.slice(start, start + cell.repeats);
      cell.passes.push(/[e ]/.test(marks) ? null : marks.replaceAll("f", "").length);
    }
  }
  return cell.passes;
}

/** The copies of one input tend to differ together, so they are one case, whose gain is their mean. */
function compare(first, second) {
  const ours = passes(first), theirs = passes(second), differing = [], inputs = new Map();
  const firstCopies = Object.hasOwn(report.first_copies, first.suite) ? report.first_copies[first.suite] : null;
  for (let position = 0; position < Math.min(ours.length, theirs.length); position++) {
    if (ours[position] === null || theirs[position] === null) continue;
    const difference = ours[position] - theirs[position];
    const input = firstCopies ? firstCopies[position] : position;
    const [sum, copies] = inputs.get(input) ?? [0, 0];
    inputs.set(input, [sum + difference, copies + 1]);
    if (difference) differing.push(position);
  }
  let better = 0, worse = 0, gain = 0;
  for (const [sum, copies] of inputs.values()) {
    gain += sum / copies;
    better += sum > 0;
    worse += sum < 0;
  }
  const cases = inputs.size;
  // Where a cell stops on its answers, the sample was not fixed beforehand, and the test does not hold.
  const p = first.confidence ? null : signTest(better, worse);
  return { cases, better, worse, difference: gain / (first.repeats * cases || 1), p, differing };
}

/** Exact and two-sided. */
function signTest(better, worse) {
  const trials = better + worse;
  let logMass = -trials * Math.LN2, sum = 0;
  for (let k = 0; k <= Math.min(better, worse); k++) {
    sum += Math.exp(logMass);
    logMass += Math.log((trials - k) / (k + 1));
  }
  return Math.min(1, 2 * sum);
}

/** `among` is how many cells are held against this baseline: one of many differs by luck. */
function difference(pair, among = 1) {
  if (!pair.cases) return "no shared case";
  const points = `${pair.difference < 0 ? "−" : "+"}${Math.abs(pair.difference * 100).toFixed(1)} points`;
  if (pair.p === null) return figure(points);
  const real = pair.p * among < 0.05 && (pair.better - pair.worse) * pair.difference > 0;
  const p = pair.p < 1e-4 ? "p < 0.0001" : `p = ${+pair.p.toPrecision(3)}`;
  return [figure(points), " ", el("span", { class: "soft figure" }, `${p}, ${real ? "beyond noise" : "may be noise"}`)];
}
