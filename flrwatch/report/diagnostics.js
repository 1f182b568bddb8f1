// The charts of the test behind the decisions.

function windows(figure, segment) {
  const rows = rowsOf(floats(segment.windows ?? ""), 5).filter(([at]) => at >= segment.shown[0]);
  const known = rows.filter((row) => !Number.isNaN(row[1])).map(([at, ...rest]) => [at + 1, ...rest]);
  if (!known.length) return;
  const { monitor } = segment;
  // One vast upper bound must not flatten everything else, so it is cut, and marked.
  const reach = largest(known.flatMap(([, estimate, , , tolerance]) => [estimate, tolerance]));
  const top =
    1.08 *
    Math.min(
      largest(
        known.map((row) => row[3]),
        reach,
      ),
      2 * reach,
    );
  const cut = known.filter((row) => row[3] > top);
  const title = `The ${monitor.distance} distance from the reference, by the end of each window`;
  const key = [
    ["observed", "estimate"],
    ["usual", "bounds"],
    ["tolerance", "tolerance"],
  ];
  caption(figure, title, cut.length ? [...key, ["cut", "upper bound beyond the chart"]] : key);
  const plot = segment.plot(figure, title, 210, [0, top]);
  for (const [start, stop] of segment.unjudged) plot.shade(start, stop, "hole", ["no decision"]);
  plot.yAxis(monitor.distance === "slope" ? "slope" : monitor.unit);
  const apart =
    1.5 *
    largest(
      rows.slice(1).map(([at], n) => at - rows[n][0]),
      1,
    );
  const lone = (segment.shown[1] - segment.shown[0]) / 50;
  const runs = runsOf(known, apart).map((run) =>
    run.length > 1 ? run : [[run[0][0] - lone, ...run[0].slice(1)], run[0]],
  );
  const picked = (...places) => runs.map((run) => run.map((row) => [row[0], ...places.map((place) => row[place])]));
  plot.band(picked(2, 3), "usual");
  plot.line(picked(4), "tolerance");
  plot.line(picked(1), "observed");
  for (const [at] of cut) add(plot.svg, "path", { d: `M${plot.x(at) - 4} ${plot.top}h8l-4 -7z`, class: "cut" });
}

function shares(figure, segment) {
  const values = floats(segment.shares ?? "").map((share) => 100 * share);
  if (values.length < 2 || values.some(Number.isNaN)) return;
  const title = `Share of the squared distance at each point of ${segment.monitor.y}`;
  caption(figure, title);
  const [from, to] = segment.span;
  const plot = new Plot(figure, title, 160, segment.span, [0, 1.1 * largest(values, 200 / values.length)]);
  const edge = (n) => from + (n / values.length) * (to - from);
  plot.yAxis("%");
  plot.xAxis(segment.calendar.positions(segment.span));
  plot.band(
    values.map((share, n) => [
      [edge(n + 0.08), 0, share],
      [edge(n + 0.92), 0, share],
    ]),
    "bar-expected",
  );
}

function kernels(figure, segment) {
  if (!segment.kernels) return;
  const { monitor, calendar, kernelRows } = segment;
  const values = floats(segment.kernels);
  const limit = largest(values.map(Math.abs), 0) || 1;
  const key = [
    ["below", `lowers it, to ${number(limit)}`],
    ["above", "raises it"],
  ];
  caption(figure, `Kernels: how ${monitor.x} (across) moves ${monitor.y} (up)`, key);
  const panels = add(figure, "div", { class: "panels" });
  const places = ["The reference's kernel", "Its change in the latest window"].map((title) => [
    title,
    add(panels, "div"),
  ]);
  rowsOf(values, values.length / 2).forEach((kernel, n) => {
    const [[title, place], rows] = [places[n], rowsOf(kernel, kernel.length / kernelRows)];
    const plot = new Plot(place, title, kernelRows > 1 ? 220 : 80, [0, 1], segment.span);
    plot.heat(
      rows[0].map((_, column) => rows.map((row) => row[column] / limit)),
      0,
      1,
    );
    plot.text((plot.left + plot.right) / 2, 11, title, "middle", "strong");
    if (kernelRows > 1) plot.yAxis("", calendar.positions(segment.span));
    if (monitor.xs.length > 1)
      plot.xAxis(monitor.xs.map((name, x) => [(x + 0.5) / monitor.xs.length, name.slice(0, 18)]));
    else if (rows[0].length > 1) plot.xAxis(calendar.positions([0, 1], monitor.xEnds));
  });
}

function path(figure, segment) {
  const points = rowsOf(floats(segment.path ?? ""), 2);
  if (!points.length || points.flat().some(Number.isNaN)) return;
  const [curves, tolerance] = [points.at(-1)[0], segment.pathTolerance];
  const title = "The paper's sequential estimate of the distance, on the latest window's first curves";
  caption(figure, title, [
    ["observed", "estimate"],
    ["tolerance", "tolerance"],
  ]);
  const plot = new Plot(
    figure,
    title,
    160,
    [0, curves],
    [
      0,
      1.1 *
        largest(
          points.map(([, size]) => size),
          tolerance,
        ),
    ],
  );
  plot.yAxis(segment.monitor.distance === "slope" ? "slope" : segment.monitor.unit);
  plot.xAxis(roundTicks(0, curves, 4).map((count) => [count, `${number(count, 6)} curves`]));
  plot.line(
    [
      [
        [0, tolerance],
        [curves, tolerance],
      ],
    ],
    "tolerance",
  );
  plot.line([points], "observed");
}
