// One segment's figures, as `drawing.py` packs them, and the interval that its charts show.

const PIXELS_A_POINT = 3;
const SILENCE_SHOWN = 0.12;

class Segment {
  constructor(monitor, data) {
    Object.assign(this, data, { monitor, calendar: new Calendar(monitor) });
    // A light row has only its latest bins, and no usual range.
    const rows = rowsOf(floats(data.series), data.light ? 5 : 7);
    this.series = rows.map(([at, count, , ...means]) => [at, count, ...means, NaN, NaN].slice(0, 6));
    this.soundGaps = rows.map((row) => row.slice(0, 3));
    this.earlier = rowsOf(floats(data.earlier), 3).map(([at, ...means]) => [at, data.earlierStep, ...means, NaN, NaN]);
    const ends = [...this.earlier, ...this.series].map(([at]) => at);
    const [start, stop] = [
      smallest(data.light && ends.length ? ends : [...ends, data.first]),
      largest([data.first, ...ends, ...data.leftOut.map((s) => s[1] - 1)]) + 1,
    ];
    this.end = Math.max(stop, start + 1);
    // A source that ended years ago must not squeeze its readings into a corner.
    const silence = data.silent ? Math.min(monitor.now - this.end, SILENCE_SHOWN * (stop - start)) : 0;
    this.whole = this.shown = [start, this.end + Math.max(silence, 0)];
  }

  /** A value of Y, with enough digits to show a gap of a tenth of the tolerance. */
  value(size) {
    const digits = 2 + Math.ceil(Math.log10(Math.abs(size) / this.tolerance));
    return withUnit(number(size, Number.isFinite(digits) ? Math.min(Math.max(digits, 3), 7) : 4), this.monitor.unit);
  }

  plot(figure, label, height, ys) {
    const plot = new Plot(figure, label, height, this.shown, ys);
    plot.xAxis(this.calendar.ticks(this.shown, plot.width));
    return plot;
  }

  /** Shows the last periods, or all of them for 0. It stops short of the reference if that is stored in coarser bins. */
  zoom(periods) {
    const finest = this.earlierStep > this.step && this.series.length ? this.series[0][0] : this.whole[0];
    this.shown = periods ? [Math.max(finest, this.end - periods), this.whole[1]] : this.whole;
  }

  /** The series in equal bins that are wide enough to see: [middle, observed, expected, lower, upper]. */
  binned(width, earlier = []) {
    const rows = [...earlier, ...this.series].filter(([at]) => at + 1 > this.shown[0]);
    const stored = earlier.includes(rows[0]) ? Math.max(this.step, this.earlierStep) : this.step;
    const least = Math.max(((this.shown[1] - this.shown[0]) * PIXELS_A_POINT) / width, stored);
    const step = least <= this.step ? this.step : stored * Math.ceil(this.calendar.whole(least) / stored);
    const [last, bins] = [rows.at(-1)?.[0] + ((this.series.length ? this.step : stored) - 1) / 2, new Map()];
    // What is left over at the start joins the first whole bin, for one Sunday alone would look like a fault.
    const first = Math.max(Math.floor((last + 1 - rows[0]?.[0]) / step) - 1, 0);
    for (const [at, count, ...values] of rows) {
      const bin = Math.min(Math.floor((last - at) / step), first);
      const sums = bins.get(bin) ?? Array(6).fill(0);
      bins.set(
        bin,
        [1, at + 0.5, ...values].map((value, n) => sums[n] + count * value),
      );
    }
    return { step, points: [...bins.values()].map(([count, ...sums]) => sums.map((sum) => sum / count)) };
  }
}
