// A segment's charts. Each takes the figure to draw in and the segment.

function shadeReference(plot, segment) {
  if (segment.reference) plot.shade(...segment.reference, "reference", ["reference period", "reference"]);
}

function shadeIncidents(plot, segment, labelled) {
  shadeReference(plot, segment);
  for (const { from, to, label } of segment.incidents) {
    plot.shade(from, to ?? segment.end, "fault", [labelled ? label : ""]);
    add(plot.svg, "path", { d: from < plot.xs[0] ? "" : `M${plot.x(from)} ${plot.top}V${plot.bottom}`, class: "onset" });
  }
}

const seriesKey = ({ observed, expected }) => [
  ["observed", observed],
  ["expected", expected],
];

function timeline(figure, segment) {
  const { monitor, calendar } = segment;
  const { step, points } = segment.binned(figure.clientWidth - MARGIN.left - MARGIN.right, segment.earlier);
  const key = seriesKey(monitor);
  if (points.some(([, , , lower]) => !Number.isNaN(lower))) key.push(["usual", `usual range of one ${monitor.period}`]);
  if (segment.leftOut.length) key.push(["left-out", "left out"]);
  if (segment.unjudged.length) key.push(["unjudged", "no decision"]);
  const title = `${monitor.compared}, by ${calendar.several(step)}`;
  caption(figure, title, key);
  const values = points.flatMap((point) => point.slice(1));
  const plot = segment.plot(
    figure,
    title,
    figure.clientWidth < 500 ? 230 : 270,
    honestRange(values, segment.tolerance),
  );
  shadeIncidents(plot, segment, true);
  const strip = (row) => [plot.bottom - 6 * row - 5, plot.bottom - 6 * row];
  for (const [start, stop, why] of segment.leftOut) {
    const wide = plot.x(stop) - plot.x(start) > 8;
    const labels = [`left out: ${why}`, why, "left out"];
    if (wide) plot.shade(start, stop, "hole", labels);
    plot.shade(start, stop, "left-out", labels, strip(0));
  }
  for (const [start, stop] of segment.unjudged) plot.shade(start, stop, "unjudged", ["no decision"], strip(1));
  if (segment.silent) plot.shade(segment.end, segment.whole[1], "hole", ["no readings since", "silent"]);
  plot.yAxis(monitor.unit);
  plot.band(
    runsOf(
      points.map(([at, , , lower, upper]) => [at, lower, upper]),
      1.9 * step,
    ),
    "usual",
  );
  for (const [place, kind] of [
    [2, "expected"],
    [1, "observed"],
  ]) {
    const pairs = points.map((row) => [row[0], row[place]]);
    plot.line(runsOf(pairs, 1.9 * step), kind);
  }
  readOut(figure, plot, segment, points);
}

/** The figures at the pointer, or where the arrow keys have led. */
function readOut(figure, plot, segment, points) {
  const { monitor, calendar } = segment;
  if (!points.length) return;
  const line = add(plot.svg, "path", { class: "pointer" });
  const words = add(figure, "output", { class: "aside" });
  let place = points.length - 1;
  const show = (wanted) => {
    place = Math.min(Math.max(wanted, 0), points.length - 1);
    const [at, observed, expected] = points[place];
    const against = Number.isNaN(expected) ? "" : `, ${monitor.expected} ${segment.value(expected)}`;
    words.textContent = `Around ${calendar.name(at - 0.5)}: ${monitor.observed} ${segment.value(observed)}${against}`;
    line.setAttribute("d", `M${plot.x(at)} ${plot.top}V${plot.bottom}`);
  };
  plot.svg.setAttribute("tabindex", 0);
  plot.svg.onpointermove = (event) => {
    const off = points.map(([at]) => Math.abs(plot.x(at) - event.clientX + plot.svg.getBoundingClientRect().x));
    show(off.indexOf(smallest(off)));
  };
  plot.svg.addEventListener("keydown", ({ key }) => {
    if (key === "ArrowLeft" || key === "ArrowRight") show(place + (key === "ArrowLeft" ? -1 : 1));
  });
}

/** The gap itself, for a Y such as a frequency whose sum over time would mean nothing. */
function gapLine(figure, segment) {
  const { monitor, calendar, tolerance } = segment;
  const { step, points } = segment.binned(figure.clientWidth - MARGIN.left - MARGIN.right);
  if (!points.length) return;
  const gaps = points.map(([at, observed, expected]) => [at, observed - expected]);
  const [title, key] = [`${monitor.gapIn}, by ${calendar.several(step)}`, [["observed", monitor.gap]]];
  caption(figure, title, tolerance ? [...key, ["allowed", "your tolerance"]] : key);
  const plot = segment.plot(figure, title, 160, honestRange([...gaps.map(([, gap]) => gap), -tolerance, +tolerance]));
  shadeIncidents(plot, segment, false);
  plot.yAxis(monitor.unit);
  plot.band([[gaps[0][0] - step / 2, segment.end].map((at) => [at, -tolerance, +tolerance])], "allowed");
  plot.line(runsOf(gaps, 1.9 * step), "observed");
}

function total(figure, segment) {
  const { monitor, calendar } = segment;
  if (monitor.totalUnit === null) return gapLine(figure, segment);
  const rows = segment.soundGaps.filter(([at]) => at + 1 > segment.shown[0]);
  if (!rows.length) return;
  const start = rows[0][0] - (rows[0][1] - 1) / 2;
  const points = [[start, 0, 0]];
  for (const [at, count, gap] of rows) {
    const [[, sum, allowed], weight] = [points.at(-1), count * segment.weight];
    points.push([
      at + (count + 1) / 2,
      sum + weight * gap,
      allowed + weight * (segment.tolerance ?? 0),
    ]);
  }
  const suiting = (size) => {
    const times = monitor.largerUnits.filter((_, n) => Math.abs(size) >= 1e4 * 1000 ** n).length;
    return [[monitor.totalUnit, ...monitor.largerUnits][times], 1000 ** times];
  };
  const [unit, factor] = suiting(largest(points.flatMap(([, sum, allowed]) => [Math.abs(sum), allowed])));
  const [sums, wedge] = [
    points.map(([at, sum]) => [at, sum / factor]),
    points.map(([at, , a]) => [at, -a / factor, a / factor]),
  ];
  const last = points.at(-1)[1];
  const [lastUnit, lastFactor] = suiting(last);
  const size = `${last > 0 ? "+" : ""}${number(last / lastFactor)} ${lastUnit}`;
  const title = `Running total of the gap since ${calendar.name(start)}: ${size}`;
  const key = [["observed", monitor.gap]];
  caption(figure, title, segment.tolerance ? [...key, ["allowed", "a steady gap within your tolerance"]] : key);
  const plot = segment.plot(figure, title, 160, honestRange([...sums, ...wedge].flatMap((point) => point.slice(1))));
  shadeIncidents(plot, segment, false);
  plot.yAxis(unit);
  plot.band([wedge], "allowed");
  plot.line([sums], "observed");
}

function gapMap(figure, segment) {
  const { monitor, calendar, map } = segment;
  if (!map || map.rows < 2) return;
  const [levels, scale] = [new Int8Array(bytes(map.levels).buffer), map.limit / Math.sinh(127 / 20)];
  const gaps = Array.from(levels, (level) => (level < -127 ? NaN : scale * Math.sinh(level / 20)));
  const sizes = Float64Array.from(gaps.filter(Number.isFinite), Math.abs).sort();
  const limit = Math.max(sizes[Math.floor(0.98 * sizes.length)] ?? 0, 3 * scale);
  const shares = gaps.map((gap) => gap / limit);
  const within = { day: "hour", week: "time of the week", hour: "minute", curve: "position" }[monitor.period];
  const title = `${monitor.gapIn}, by ${calendar.several(map.step)} and ${within}`;
  const size = withUnit(number(limit, 2), monitor.unit);
  caption(figure, title, [
    ["below", `below expected, to ${size} or more`],
    ["above", "above"],
    ["none", "no readings"],
  ]);
  const [plot, grid] = [segment.plot(figure, title, 170, segment.span), rowsOf(shares, map.rows)];
  shadeReference(plot, segment);
  const stop = map.start + map.step * grid.length;
  const missing = segment.leftOut.filter(([, to]) => to > stop).map(([from, to]) => [Math.max(from, stop), to]);
  if (segment.silent) missing.push([segment.end, segment.whole[1]]);
  for (const [from, to] of missing) plot.shade(from, to, "none", [""]);
  plot.heat(grid, map.start, stop);
  plot.yAxis("", calendar.positions(segment.span));
}

/** Two panels on one scale. A Y that is one number for each period gets bars. */
function typical(figure, segment) {
  const { monitor, calendar } = segment;
  const own = figure.dataset.incident === undefined ? segment : segment.incidents[figure.dataset.incident];
  if (!own.typical) return;
  const values = floats(own.typical);
  const curves = rowsOf(values, values.length / 4);
  const scalar = values.length === 4;
  const within = `${monitor.period === "curve" ? "of" : "in"} a typical ${monitor.period}`;
  caption(figure, `${monitor.y} ${within}`, seriesKey(monitor));
  const [ys, panels] = [
    honestRange(scalar ? [0, ...values] : values, segment.tolerance),
    add(figure, "div", { class: "panels" }),
  ];
  const places = own.titles.map(() => add(panels, "div"));
  own.titles.forEach((title, n) => {
    const [observed, expected] = curves.slice(2 * n);
    if (observed.every(Number.isNaN)) return add(places[n], "p", { class: "aside" }, `${title}: no readings.`);
    const plot = new Plot(places[n], title, 180, scalar ? [0, 1] : own.span, ys);
    plot.yAxis(monitor.unit);
    plot.text((plot.left + plot.right) / 2, 11, title, "middle", "strong");
    if (scalar) {
      for (const [at, [value], kind] of [
        [0.3, observed, "observed"],
        [0.7, expected, "expected"],
      ]) {
        plot.band(
          [
            [
              [at - 0.12, 0, value],
              [at + 0.12, 0, value],
            ],
          ],
          `bar-${kind}`,
        );
        plot.xAxis([[at, segment.value(value)]]);
      }
      return;
    }
    const at = (point) => own.span[0] + ((point + 0.5) / observed.length) * (own.span[1] - own.span[0]);
    plot.xAxis(calendar.positions(own.span));
    for (const [kind, pick] of [
      ["above", Math.max],
      ["below", Math.min],
    ]) {
      plot.band(
        runsOf(
          observed.map((value, p) => [at(p), expected[p], pick(value, expected[p])]),
          1,
        ),
        `gap-${kind}`,
      );
    }
    plot.line(
      runsOf(
        expected.map((value, point) => [at(point), value]),
        1,
      ),
      "expected",
    );
    plot.line(
      runsOf(
        observed.map((value, point) => [at(point), value]),
        1,
      ),
      "observed",
    );
  });
}

/** The gap since the reference, over a band as wide as the tolerance. */
function spark(place, segment) {
  if (!segment.series.length) return;
  const { step, points } = segment.binned(
    (place.clientWidth * (segment.end - segment.whole[0])) / (segment.end - segment.series[0][0]),
  );
  const [gaps, tolerance] = [
    points.map(([at, observed, expected]) => [at, observed - expected]),
    segment.tolerance ?? 0,
  ];
  const values = gaps.map(([, gap]) => gap);
  const [xs, ys] = [
    [segment.series[0][0] - 1, segment.whole[1]],
    [smallest(values, -2 * tolerance), largest(values, 2 * tolerance || 1e-30)],
  ];
  const plot = new Plot(place, "The gap over time", 36, xs, ys, { left: 2, right: 2, top: 2, bottom: 2 });
  plot.band([xs.map((at) => [at, -tolerance, tolerance])], "allowed");
  plot.line(runsOf(gaps, 1.9 * step), "observed thin");
}
