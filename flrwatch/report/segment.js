// One segment's figures, as `drawing.py` packs them, and the stretch of time that its charts show.

const PIXELS_A_POINT = 3;
const SILENCE_SHOWN = 0.12;

class Segment {
  constructor(monitor, data) {
    Object.assign(this, data, { monitor, calendar: new Calendar(monitor) });
    this.series = rowsOf(floats(data.series), 6);
    this.earlier = rowsOf(floats(data.earlier), 3);
    const ends = [...this.earlier, ...this.series].map(([at]) => at);
    const [start, stop] = [
      smallest([...ends, data.first]),
      largest([...ends, ...data.leftOut.map((s) => s[1] - 1)]) + 1,
    ];
    this.end = Math.max(stop, start + 1);
    // A source that ended years ago must not squeeze its readings into a corner.
    const silence = data.silent ? Math.min(monitor.now - this.end, SILENCE_SHOWN * (stop - start)) : 0;
    this.whole = this.shown = [start, this.end + Math.max(silence, 0)];
  }

  plot(figure, label, height, ys) {
    const plot = new Plot(figure, label, height, this.shown, ys);
    plot.xAxis(this.calendar.ticks(this.shown, plot.width));
    return plot;
  }

  /** The series in bins that are wide enough to see: [middle, observed, expected, lower, upper]. */
  binned(width) {
    const least = ((this.shown[1] - this.shown[0]) * PIXELS_A_POINT) / width;
    const step = least <= this.step ? this.step : this.step * Math.ceil(this.calendar.whole(least) / this.step);
    const [last, bins] = [this.series.at(-1)?.[0] + (this.step - 1) / 2, new Map()];
    const rows = this.series.filter(([at]) => at + 1 > this.shown[0]);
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
