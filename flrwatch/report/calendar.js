// Periods are numbered as in the results. Their stamps are local, so they are shown as if they were UTC.

class Calendar {
  constructor(monitor) {
    Object.assign(this, monitor);
  }

  stamp(period) {
    return new Date(1000 * (period * this.length + this.offset));
  }

  format(stamp, parts) {
    return stamp.toLocaleString("en-GB", { ...parts, timeZone: "UTC" });
  }

  name(period) {
    if (!this.timed) return `curve ${Math.round(period)}`;
    const time = this.period === "hour" ? { hour: "2-digit", minute: "2-digit" } : {};
    return this.format(this.stamp(Math.round(period)), { day: "numeric", month: "short", year: "numeric", ...time });
  }

  /** "week" for 7 days. */
  several(periods) {
    const named = { day: { 7: "week" }, hour: { 24: "day", 168: "week" } }[this.period]?.[periods];
    return named ?? (periods === 1 ? this.period : `${periods} ${this.period}s`);
  }

  /** The fewest periods from `least` on that make whole days or weeks, so that no bin holds more weekends. */
  whole(least) {
    return least <= 1 ? 1 : this.cycle * Math.ceil(least / this.cycle);
  }

  ticks([start, stop], width) {
    const most = Math.max(4, Math.floor(width / 85));
    if (!this.timed) return roundTicks(start, stop, most).map((curve) => [curve, number(curve, 9)]);
    const [first, last] = [this.stamp(start), this.stamp(stop)];
    const days = (last - first) / 864e5;
    if (this.period === "hour" && days < 3) return this.hourTicks(start, stop, most);
    const months = days > 75 && ([1, 2, 3, 6].find((n) => days / 31 / n <= most) ?? 12 * Math.ceil(days / 365 / most));
    const [step, ticks] = [months || Math.ceil(days / most), []];
    const month = step * Math.floor((12 * first.getUTCFullYear() + first.getUTCMonth()) / step);
    for (let n = 0; n <= most + 2; n++) {
      const time = months ? Date.UTC(2000, month - 24000 + n * step) : (Math.ceil(first / 864e5) + n * step) * 864e5;
      if (time < first || time > last) continue;
      const at = new Date(time);
      const year = !ticks.length || (months && !at.getUTCMonth()) ? { year: "numeric" } : {};
      const parts = months >= 12 ? year : { month: "short", ...year, ...(months ? {} : { day: "numeric" }) };
      ticks.push([(time / 1000 - this.offset) / this.length, this.format(at, parts)]);
    }
    return ticks;
  }

  hourTicks(start, stop, most) {
    const step = [1, 2, 3, 6, 12].find((hours) => (stop - start) / hours <= most) ?? 24;
    const hours = Array.from({ length: stop - start + 1 }, (_, n) => Math.ceil(start) + n);
    const label = (at) =>
      this.format(at, at.getUTCHours() ? { hour: "2-digit", minute: "2-digit" } : { day: "numeric", month: "short" });
    return hours
      .filter((hour) => hour <= stop && this.stamp(hour).getUTCHours() % step === 0)
      .map((hour) => [hour, label(this.stamp(hour))]);
  }

  /** Ticks within a period, as shares of it. A curve that is no period runs between `ends`, if they are known. */
  positions([from, to] = [0, 1], ends = this.yEnds) {
    if (ends) {
      const ticks = roundTicks(Math.min(...ends), Math.max(...ends), 5);
      return ticks.map((at) => [(at - ends[0]) / (ends[1] - ends[0]), `${+at.toPrecision(6)}`]);
    }
    const week = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"].map((day, n) => [(n + 0.5) / 7, day]);
    const hour = (n) => `${String(n ? ((this.startsAt + 6 * n - 1) % 24) + 1 : this.startsAt).padStart(2, "0")}:00`;
    const quarters = (label) => [0, 1, 2, 3, 4].map((n) => [n / 4, label(n)]);
    const all = {
      week,
      day: quarters(hour),
      hour: quarters((n) => `${15 * n} min`),
      curve: quarters((n) => ["start", "25%", "50%", "75%", "end"][n]),
    };
    return all[this.period].filter(([share]) => share >= from - 1e-6 && share <= to + 1e-6);
  }
}
