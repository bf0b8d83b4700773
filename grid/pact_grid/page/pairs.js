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

/** The copies of one input tend to differ together, so only the first counts. */
function compare(first, second) {
  const ours = passes(first), theirs = passes(second), worse = [], better = [];
  let cases = 0, gain = 0;
  for (let position = 0; position < Math.min(ours.length, theirs.length); position++) {
    if (ours[position] === null || theirs[position] === null || first.copies[position] === "c") continue;
    const difference = ours[position] - theirs[position];
    cases++;
    gain += difference;
    if (difference) (difference < 0 ? worse : better).push(position);
  }
  // The test holds only for a fair sample that was fixed beforehand: not where a cell stops on its answers, or on chosen cases.
  const p = first.confidence || first.part_of ? null : signTest(better.length, worse.length);
  // Of many cells that are held against one, some differ by luck.
  const among = peers(first).length - 1;
  // The report's own finding on a pair, which a cell's notes state, stands here too.
  const isNoted = (cell, lost, won) =>
    cell.worse_than.some((each) => each.cases === cases && each.worse === lost.length && each.better === won.length);
  const isShown = p * among < 0.05 && (better.length - worse.length) * gain > 0;
  const isReal = isShown || isNoted(first, worse, better) || isNoted(second, better, worse);
  return { cases, better, worse, difference: gain / (first.repeats * cases || 1), p, among, isReal };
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

function difference(pair) {
  if (!pair.cases) return "no shared case";
  const p = pair.p < 1e-4 ? "p < 0.0001" : `p = ${+pair.p.toPrecision(3)}`;
  const why = pair.p < 0.05 && pair.among > 1 ? ` among ${count(pair.among)} comparisons` : "";
  const reading = pair.p !== null && el("span", { class: "soft" }, ` ${p}, ${pair.isReal ? "beyond noise" : `may be noise${why}`}`);
  return ranked(pair.difference, figure(points(pair.difference)), reading);
}
