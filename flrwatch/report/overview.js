// The picture of a whole fleet: a row for each segment, in the worklist's order, and its gap over time as colour.

const FULL_COLOUR_AT = 4; // tolerances
const PIXELS_A_COLUMN = 5;
const NAMED_ROW = 14;
const TALLEST = 300;

/** The segment's mean gap in each column of `step` periods from `start`, as a share of full colour. */
function gapColumns(segment, start, step, columns) {
  const [sums, weights] = [Array(columns).fill(0), Array(columns).fill(0)];
  for (const [at, count, observed, expected] of segment.series) {
    const half = Math.max(count, segment.step) / 2;
    const [from, to] = [at + 0.5 - half, at + 0.5 + half].map((period) => (period - start) / step);
    for (let n = Math.max(Math.floor(from), 0); n < Math.min(to, columns); n++) {
      const overlap = Math.min(to, n + 1) - Math.max(from, n);
      sums[n] += overlap * (observed - expected);
      weights[n] += overlap;
    }
  }
  const gaps = sums.map((sum, n) => sum / weights[n]);
  const full = FULL_COLOUR_AT * segment.tolerance || largest(gaps.map(Math.abs), 0) || 1;
  return gaps.map((gap) => gap / full);
}

function fleetMap(figure, section) {
  const [{ monitor }, rows] = [section, section.rows.toSorted((a, b) => a.rank - b.rank)];
  const [segments, calendar] = [rows.map(segmentOf), new Calendar(monitor)];
  const judged = segments.filter(({ series }) => series.length);
  if (!judged.length) return;
  const light = judged.filter((segment) => segment.light);
  const first = smallest((light.length ? light : judged).map(({ series: [[at, count]] }) => at - (count - 1) / 2));
  const stop = largest(judged.map(({ end }) => end));
  const step = calendar.whole(((stop - first) * PIXELS_A_COLUMN) / (innerSize(figure) || 600));
  const columns = Math.ceil((stop - first) / step);
  const start = stop - columns * step;
  // Where segments must share a row of pixels, it shows the largest gap among them.
  const shared = Math.ceil(rows.length / TALLEST);
  const grid = Array.from({ length: columns }, () => Array(Math.ceil(rows.length / shared)).fill(NaN));
  const lines = grid[0].length;
  segments.forEach((segment, n) => {
    const line = lines - 1 - Math.floor(n / shared);
    gapColumns(segment, start, step, columns).forEach((share, column) => {
      if (!Number.isNaN(share) && !(Math.abs(grid[column][line]) > Math.abs(share))) grid[column][line] = share;
    });
  });
  const title = `Every segment's gap, by ${calendar.several(step)}`;
  const full = monitor.distance === "slope" ? "" : `, to ${FULL_COLOUR_AT} tolerances`;
  caption(figure, title, [
    ["below", "below"],
    ["above", `above${full}`],
    ["none", "no readings"],
  ]);
  const pixels = Math.min(Math.floor(TALLEST / lines), 28);
  const named = pixels >= NAMED_ROW;
  const labels = rows.map(({ dataset: { name } }) => (name.length > 14 ? `${name.slice(0, 13)}…` : name));
  const left = named ? 8 + 7 * largest(labels.map((label) => label.length)) : 1;
  const margin = { ...MARGIN, left, top: 1, right: 1 };
  const plot = new Plot(figure, title, lines * pixels + margin.bottom + 1, [start, stop], [rows.length, 0], margin);
  plot.heat(grid, start, stop);
  plot.xAxis(calendar.ticks([start, stop], plot.width));
  if (named) plot.yAxis("", labels.map((label, n) => [n + 0.5, label]));
  const hint = "A row for each segment, in the worklist's order.";
  const words = add(figure, "output", { class: "aside" }, hint);
  const pointed = ({ offsetY }) => rows[Math.floor(((offsetY - plot.top) / pixels) * shared)];
  plot.svg.onpointermove = (event) => (words.textContent = pointed(event)?.dataset.name ?? hint);
  plot.svg.onpointerleave = () => (words.textContent = hint);
  plot.svg.onclick = (event) => pointed(event)?.querySelector(".link").click();
}
