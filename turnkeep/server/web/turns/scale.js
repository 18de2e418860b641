// The timeline's axis: linear, but for long idle stretches, which are folded to a fixed width.

const LEAST_FOLD_MS = 2000;
const FOLD_SHARE = 0.14;
const MOST_FOLDED = 0.45;
const TICKS = [0, 0.2, 0.4, 0.6, 0.8];
const TICK_ROOM = 0.1;

/**
 * `work` holds the `{start, end}` of everything that must stay readable, in milliseconds.
 * Gives `at(time)`, from 0 to 1, the times to label, and the stretches that were folded.
 */
export function timeScale(start, end, work, { fold = true } = {}) {
  const gaps = [];
  let reached = start;
  for (const span of [...work, { start: end, end }].sort((a, b) => a.start - b.start)) {
    if (span.start > reached) gaps.push({ start: reached, end: span.start });
    reached = Math.max(reached, span.end);
  }
  const length = (spans) => spans.reduce((sum, span) => sum + span.end - span.start, 0);
  const least = Math.max(LEAST_FOLD_MS, (end - start - length(gaps)) / 2);
  const long = work.length ? gaps.filter((gap) => gap.end - gap.start > least) : [];
  const folds = fold ? long : [];
  const foldWidth = Math.min(FOLD_SHARE, MOST_FOLDED / folds.length);
  const rate = (1 - foldWidth * folds.length) / Math.max(1, end - start - length(folds));
  function at(time) {
    let x = (time - start) * rate;
    for (const gap of folds) {
      const inside = Math.max(0, Math.min(time, gap.end) - gap.start);
      x += inside * (foldWidth / (gap.end - gap.start) - rate);
    }
    return Math.max(0, Math.min(1, x));
  }
  function timeAt(x) {
    const before = folds.filter((gap) => at(gap.end) <= x);
    return start + length(before) + (x - foldWidth * before.length) / rate;
  }
  const clear = (x) => folds.every((gap) => x < at(gap.start) - TICK_ROOM || x > at(gap.end));
  const ticks = TICKS.filter(clear).map((x) => ({ x, time: timeAt(x) }));
  return { at, ticks, folds, foldable: long.length > 0 };
}
