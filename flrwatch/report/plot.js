// Axes and marks. A chart is drawn at the width that it has, so its text is the same size on any screen.

const SVG = "http://www.w3.org/2000/svg";
const MARGIN = { left: 52, right: 12, top: 20, bottom: 24 };

function add(parent, tag, attributes = {}, text = "") {
  const node = document.createElementNS(tag === "svg" ? SVG : parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return parent.appendChild(node);
}

const bytes = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
const floats = (text) => Array.from(new Float32Array(bytes(text).buffer));
const largest = (values, least = -Infinity) => values.filter(Number.isFinite).reduce((a, b) => Math.max(a, b), least);
const smallest = (values, most = Infinity) =>
  -largest(
    values.map((value) => -value),
    -most,
  );

function rowsOf(values, width) {
  return Array.from({ length: values.length / width }, (_, n) => values.slice(n * width, (n + 1) * width));
}

function number(value, digits = 3) {
  const size = Math.abs(value);
  if (size >= 1e15 || (size > 0 && size < 1e-4)) return value.toExponential(1);
  const compact = size >= 1e5 && digits < 7 ? { notation: "compact" } : {};
  return (value + 0).toLocaleString("en", { maximumSignificantDigits: digits, ...compact });
}

const withUnit = (text, unit) => (unit && unit !== "%" ? `${text} ${unit}` : text + unit);

function roundTicks(low, high, most) {
  const unit = 10 ** Math.floor(Math.log10((high - low) / most));
  const step = unit * [1, 2, 5, 10].find((times) => (high - low) / (unit * times) <= most);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, n) => (first + n) * step);
}

/** Takes in zero unless the values lie far from it, and is too wide for a gap within `tolerance` to look large. */
function honestRange(values, tolerance) {
  let [low, high] = [smallest(values), largest(values)];
  if (low > high) return [0, 1];
  const room = Math.max(0.06 * (high - low), (6 * (tolerance ?? 0) - (high - low)) / 2) || Math.abs(high) || 1;
  const nearZero = 2 * (high - low) > Math.min(Math.abs(low), Math.abs(high));
  const [below, above] = [low - room, high + room];
  return [low >= 0 && (nearZero || below < 0) ? 0 : below, high <= 0 && low < 0 && nearZero ? 0 : above];
}

function innerSize(element) {
  const { paddingLeft, paddingRight } = getComputedStyle(element);
  return Math.max(element.clientWidth - parseFloat(paddingLeft) - parseFloat(paddingRight), 0);
}

class Plot {
  constructor(parent, label, height, xs, ys, margin = MARGIN) {
    const width = innerSize(parent) || 600;
    this.svg = add(parent, "svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label });
    Object.assign(this, { xs, ys, named: [], edge: width, left: margin.left, right: width - margin.right });
    Object.assign(this, { top: margin.top, bottom: height - margin.bottom, width: this.right - this.left });
  }

  x(value) {
    const share = (value - this.xs[0]) / (this.xs[1] - this.xs[0]);
    return +(this.left + Math.min(Math.max(share, 0), 1) * this.width).toFixed(1);
  }

  y(value) {
    const share = (value - this.ys[0]) / (this.ys[1] - this.ys[0]);
    return +(this.bottom - Math.min(Math.max(share, 0), 1) * (this.bottom - this.top)).toFixed(1);
  }

  text(x, y, words, anchor = "start", kind = "") {
    return add(this.svg, "text", { x, y, "text-anchor": anchor, class: kind }, words);
  }

  /** `ticks` are pairs of a value and its label; by default round numbers, with a line each. */
  yAxis(unit, ticks) {
    for (const [value, label] of ticks ?? roundTicks(...this.ys, 5).map((value) => [value, number(value, 6)])) {
      const line = { d: `M${this.left} ${this.y(value)}H${this.right}`, class: value ? "grid" : "zero" };
      if (!ticks) add(this.svg, "path", line);
      this.text(this.left - 6, this.y(value) + 4, label, "end");
    }
    this.text(0, this.top - 9, unit);
  }

  xAxis(ticks) {
    for (const [value, label] of ticks) {
      add(this.svg, "path", { d: `M${this.x(value)} ${this.bottom}v4`, class: "zero" });
      const half = 3.9 * label.length;
      this.text(
        Math.max(half, Math.min(this.x(value), this.edge - half)),
        this.bottom + 17,
        label,
        "middle",
      );
    }
  }

  /** Shades an interval, and names it as fully as fits, by the first of `labels` that does. A thin strip has no name. */
  shade(start, stop, kind, labels, [top, bottom] = [this.top, this.bottom]) {
    if (stop <= this.xs[0] || start >= this.xs[1]) return;
    const x = this.x(start);
    const width = Math.max(this.x(stop) - x, 1.5);
    add(add(this.svg, "rect", { x, y: top, width, height: bottom - top, class: kind }), "title", {}, labels[0]);
    const label = labels.find((words) => 6.3 * words.length + 6 < width);
    if (!label || bottom - top <= 20) return;
    // An incident that was adopted lies within the new reference, and each needs its name.
    const line = this.named.filter(([from, to]) => from < stop && start < to).length;
    this.named.push([start, stop]);
    this.text(x + width / 2, top + 13 + 14 * line, label, "middle", `on-${kind}`);
  }

  /** `runs` are lists of [x, y]; a run of one is a dot. */
  line(runs, kind) {
    const d = runs.map((run) => `M${run.map(([x, y]) => `${this.x(x)} ${this.y(y)}`).join("L")}h0`).join("");
    add(this.svg, "path", { d, class: `line ${kind}` });
  }

  /** `runs` are lists of [x, low, high]. */
  band(runs, kind) {
    const edge = (run, side) => run.map((point) => `${this.x(point[0])} ${this.y(point[side])}`);
    const d = runs.map((run) => `M${[...edge(run, 1), ...edge(run, 2).reverse()].join("L")}Z`).join("");
    add(this.svg, "path", { d, class: kind });
  }

  /** `grid` is columns of shares from -1 to 1, bottom first, with NaN for none. It spans `start` to `stop`. */
  heat(grid, start, stop) {
    const canvas = Object.assign(document.createElement("canvas"), { width: grid.length, height: grid[0].length });
    const image = new ImageData(canvas.width, canvas.height);
    const style = getComputedStyle(this.svg);
    const [above, below] = ["--above", "--below"].map((name) => style.getPropertyValue(name).match(/\d+/g));
    grid.forEach((column, x) =>
      column.forEach((share, y) => {
        const pixel = Number.isNaN(share) ? [128, 128, 128, 110] : [...(share > 0 ? above : below), 255 * Math.abs(share)];
        image.data.set(pixel, 4 * ((canvas.height - 1 - y) * canvas.width + x));
      }),
    );
    canvas.getContext("2d").putImageData(image, 0, 0);
    const box = { x: this.left, y: this.top, width: this.width, height: this.bottom - this.top };
    const view = { viewBox: `0 0 ${this.xs[1] - this.xs[0]} 1`, preserveAspectRatio: "none" };
    const place = { x: start - this.xs[0], width: stop - start, height: 1, preserveAspectRatio: "none" };
    add(add(this.svg, "svg", { ...box, ...view }), "image", { ...place, href: canvas.toDataURL() });
    add(this.svg, "rect", { ...box, class: "frame" });
  }
}

/** Points whose first number is a time, cut wherever they are over `apart` or lack a value. */
function runsOf(points, apart) {
  const runs = [];
  for (const point of points.filter((values) => !values.some(Number.isNaN))) {
    if (!runs.length || point[0] - runs.at(-1).at(-1)[0] > apart) runs.push([]);
    runs.at(-1).push(point);
  }
  return runs;
}

/** Gives a figure its title and a key of [kind, name] pairs. */
function caption(figure, title, key = []) {
  const head = add(figure, "figcaption");
  add(head, "b", {}, title);
  const names = add(head, "span", { class: "key" });
  for (const [kind, name] of key) add(names, "span", { class: `key-${kind}` }, name);
}
