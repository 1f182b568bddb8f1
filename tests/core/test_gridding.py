"""Readings become the curves that they were made from, whatever their rate, stamps and kind."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from flrcore.curves.gridding import Gridding
from flrcore.curves.intervals import Meaning, Trace
from flrcore.curves.kinds import follows_its_interval, likely_absent, only_rises, slots_apart

DAY, HOUR, DAYS, FIRST = 86_400, 3600, 60, 19_000
PERIODS = FIRST + np.arange(DAYS)
TUNING = PERIODS[:20]
MINUTES = np.arange(DAYS * 1440) + 0.5
# A day's wave, a slower one, and a step at half past eight.
SIGNAL = (
    50 + 20 * np.sin(MINUTES / 1440 * 2 * np.pi) + 5 * np.sin(MINUTES / 700) + 30 * (MINUTES % 1440 > 510)
)
SUN = np.clip(1 - ((MINUTES % 1440 - 720) / (300 + MINUTES / 1440)) ** 2, 0, None) * 900


def means(minutes, signal=SIGNAL):
    """The seconds at which intervals start, and the signal's means over them."""
    return np.arange(0, len(signal), minutes) * 60.0, signal.reshape(-1, minutes).mean(axis=1)


def truth(minutes, signal=SIGNAL):
    return means(minutes, signal)[1].reshape(DAYS, -1)


def joined(before, after, at):
    return tuple(np.r_[a[before[0] < at], b[after[0] >= at]] for a, b in zip(before, after, strict=True))


def trace(seconds, values):
    period, position = np.divmod(seconds, DAY)
    return Trace.of(FIRST + period.astype(int), position, np.asarray(values, float))


def slotted(readings, meanings, periods=PERIODS, **options):
    gridding, traces = Gridding(meanings, DAY, **options), [trace(*one) for one in readings]
    return gridding.slots(traces, gridding.learn(traces, TUNING), periods, TUNING)


def curves(seconds, values, cap=None, **meaning):
    return slotted([(seconds, values)], [Meaning(**meaning)], cap=cap)[0].values


def kind_of(seconds, values):
    (found,) = slotted([(seconds, values)], [Meaning()])
    return "counter" if only_rises(values) else "amount" if follows_its_interval(found) else None


@pytest.mark.parametrize("jitter", [0, 200])
def test_each_reading_keeps_its_slot(jitter):
    seconds, values = means(15)
    moved = seconds + np.random.default_rng(0).uniform(0, jitter, len(seconds))
    assert_array_equal(curves(moved, values), truth(15))


@pytest.mark.parametrize("stamps", ["start", "end", None])
@pytest.mark.parametrize("kind", ["mean", "amount"])
def test_a_rate_that_rises_at_noon_is_read_per_usual_interval(kind, stamps):
    def exported(minutes):
        seconds, values = means(minutes)
        return (
            seconds,
            values * (minutes / 60 if kind == "amount" else 1),
            np.full(len(seconds), minutes * 60),
        )

    seconds, values, widths = joined(exported(60), exported(15), 30.5 * DAY)
    stamped = seconds if stamps == "start" else seconds + widths - 1e-6
    assert_allclose(curves(stamped, values, kind=kind, stamps=stamps), truth(60))


@pytest.mark.parametrize("kind", ["mean", "amount"])
def test_a_rate_that_falls_keeps_its_means_and_gets_the_usual_detail(kind):
    seconds, hourly = means(60)
    found = curves(
        *joined(means(15), (seconds, hourly * (4 if kind == "amount" else 1)), 30 * DAY), kind=kind
    )
    assert_allclose(found.reshape(DAYS, 24, 4).mean(axis=2), truth(60))
    assert np.repeat(truth(60), 4, axis=1)[30:, 32] - truth(15)[30:, 32] == pytest.approx(15, abs=2)
    assert np.abs(found - truth(15)).max() < 1.5


@pytest.mark.parametrize(("before", "after"), [(10, 15), (15, 10), (10, 12), (20, 30), (6, 5)])
def test_rates_that_are_no_multiples_of_each_other(before, after):
    steady = np.full(len(SIGNAL), 2.0)
    readings = joined(means(before, steady * before), means(after, steady * after), 30 * DAY)
    assert_allclose(curves(*readings, kind="amount"), truth(before, steady * before))


@pytest.mark.parametrize("jitter", [0, 60])
def test_a_doubled_hour_is_averaged_and_a_doubled_row_counts_once(jitter):
    seconds, values = means(60)
    seconds = seconds + jitter * (seconds == 0)
    again = np.r_[seconds, seconds[[50, 50, 99]]], np.r_[values, values[50] + 2, values[50], values[99]]
    (found,) = slotted([again], [Meaning()])
    values[50] += 1
    assert_allclose(found.values.ravel(), values)
    assert found.repeated.tolist() == [0, 0, 2, 0, 1] + [0] * (DAYS - 5)


def test_daily_amounts_that_become_hourly_are_summed_unless_half_the_day_is_missing():
    (days, daily), (hours, hourly) = means(1440), means(60)
    seconds, values = joined((days + DAY / 2, daily * 24), (hours, hourly), 30 * DAY)
    found = curves(seconds[:-12], values[:-12], kind="amount")
    assert_allclose(found[:-1], 24 * truth(1440)[:-1])
    assert np.isnan(found[-1])


@pytest.mark.parametrize("kind", ["mean", "amount"])
def test_skipped_readings_are_gaps_and_not_a_slower_rate(kind, monkeypatch):
    seconds, values = means(15)
    kept = np.random.default_rng(1).random(len(seconds)) > 0.1
    kept[1::2] = True
    kept[2::4] = True
    expected = np.where(kept, values, np.nan).reshape(DAYS, -1)
    assert_array_equal(curves(seconds[kept], values[kept], kind=kind), expected)
    monkeypatch.setattr("flrcore.curves.gridding.one_in_each_slot", lambda *_: None)
    assert_array_equal(curves(seconds[kept], values[kept], kind=kind), expected)


@pytest.mark.parametrize("kind", ["mean", "amount"])
def test_a_period_needs_only_its_own_readings(kind):
    seconds, values = means(15)
    kept = np.random.default_rng(2).random(len(seconds)) > 0.05
    gridding, whole = Gridding([Meaning(kind)], DAY), trace(seconds[kept], values[kept])
    grids = gridding.learn([whole], TUNING)
    together = gridding.slots([whole], grids, PERIODS, TUNING)[0].values
    for row, period in enumerate(PERIODS):
        (alone,) = gridding.slots([whole[whole.period == period]], grids, PERIODS[row : row + 1], TUNING)
        assert_array_equal(alone.values[0], together[row])


@pytest.mark.parametrize(("x", "y"), [(60, 5), (5, 60), (1440, 60), (60, 60)])
@pytest.mark.parametrize("kind", ["mean", "amount"])
def test_matched_variables_share_the_slower_ones_intervals(x, y, kind):
    def scale(minutes):
        return minutes if kind == "amount" else 1

    readings = [means(minutes, SIGNAL * scale(minutes)) for minutes in (x, y)]
    for found in slotted(readings, [Meaning(kind)] * 2, matched=True):
        assert_allclose(found.values, truth(max(x, y)) * scale(max(x, y)))


def test_matched_variables_still_agree_when_one_slows_down():
    x, y = slotted([joined(means(5), means(60), 30 * DAY), means(5)], [Meaning()] * 2, matched=True)
    assert_allclose(x.values, y.values)
    assert_allclose(y.values[30:, ::12], truth(60)[30:])


def test_matched_intervals_may_straddle_midnight():
    seconds, hourly = means(60, np.roll(SIGNAL, -30))
    x, y = slotted([(seconds + 1800, hourly), means(5)], [Meaning()] * 2, matched=True)
    assert_allclose(y.values.ravel()[:-1], x.values.ravel()[:-1])


def test_instants_are_centred_on_their_stamps():
    hours = np.arange(DAYS * 24.0)
    readings = [(hours * HOUR, hours), (hours * HOUR, hours + 0.5)]
    x, y = slotted(readings, [Meaning(stamps="instant"), Meaning()], matched=True)
    assert_allclose(x.values.ravel()[:-1], y.values.ravel()[:-1])
    assert np.isnan(x.values[-1, -1])


def test_slower_samples_are_compared_at_their_instants():
    seconds = np.arange(len(SIGNAL)) * 60.0
    readings = [(seconds[::minutes], SIGNAL[::minutes]) for minutes in (5, 60)]
    for found in slotted(readings, [Meaning(stamps="instant")] * 2, matched=True):
        assert_allclose(found.values.ravel(), SIGNAL[::60])


def test_samples_at_the_same_instants_are_not_interpolated():
    seconds, values = joined(means(60), means(180), 30 * DAY)
    x, y = slotted([(seconds, values)] * 2, [Meaning(stamps="instant")] * 2, matched=True)
    assert_allclose(x.values, y.values)


def counter(start=5000.0):
    seconds, values = means(60)
    return seconds, start + np.cumsum(values) - values


def assert_right_but_for(found, expected, gaps):
    """Which slots are gaps, and that no other is wrong."""
    assert np.flatnonzero(np.isnan(found)).tolist() == gaps
    assert_allclose(found[~np.isnan(found)], expected[~np.isnan(found)])


LAST = DAYS * 24 - 1


@pytest.mark.parametrize("limit", [10_000, 2**16, np.inf])
def test_a_counter_that_rolls_over(limit):
    seconds, totals = counter()
    assert_right_but_for(curves(seconds, totals % limit, kind="counter"), truth(60), [LAST])


def test_a_counter_that_is_reset_replaced_misread_and_skipped():
    seconds, totals = counter()
    totals[601:] -= totals[600]
    totals[701:] += 1e7
    totals[900] = 1e9
    kept = np.arange(len(totals)) != 1000
    found = curves(seconds[kept], totals[kept], kind="counter")
    assert_right_but_for(found, truth(60), [700, 899, 900, 999, 1000, LAST])


@pytest.mark.parametrize("offline", ["frozen", 0, -1])
@pytest.mark.parametrize("hours", [1, 2, 5, 100])
@pytest.mark.parametrize("start", [7, 30 * 24 + 3], ids=["in the reference", "later"])
def test_a_counter_that_drops_out_and_reads_on_has_lost_nothing(offline, hours, start):
    seconds, totals = counter()
    out = (np.arange(len(totals)) - start) % (hours + 4 + hours // 2) < hours
    out[:start] = out[-10:] = False
    out[-10 - hours : -10] = out[-11]
    held = totals[np.maximum.accumulate(np.where(out, 0, np.arange(len(totals))))]
    (found,) = slotted(
        [(seconds, np.where(out, held if offline == "frozen" else offline, totals))], [Meaning("counter")]
    )
    assert found.dropouts.sum() == out.sum()
    if hours > 3:
        assert_right_but_for(found.values, truth(60), [*np.flatnonzero(out | np.roll(out, -1)), LAST])
    else:
        assert np.nansum(found.values) == pytest.approx(totals[-1] - totals[0])
        untouched = np.flatnonzero(~(out | np.roll(out, -1)))[:-1]
        assert_allclose(found.values.take(untouched), truth(60).take(untouched))


@pytest.mark.parametrize(("hours", "expected"), [(2, np.nan), (22, np.nan), (23, 0), (50, 0)])
def test_a_counter_that_has_just_stopped_is_believed_after_a_period(hours, expected):
    seconds, totals = counter()
    totals[-hours:] = totals[-hours - 1]
    assert_array_equal(curves(seconds, totals, kind="counter").ravel()[-hours - 1 : -1], expected)


def test_a_lifetime_counter_at_zero_is_a_gap_before_it_returns():
    seconds, totals = counter()
    totals[-50:] = 0
    assert_right_but_for(curves(seconds, totals, kind="counter"), truth(60), list(range(LAST - 50, LAST + 1)))


@pytest.mark.parametrize("load", ["stops", "sun", "coarse", "bursts", "rain today"])
def test_a_counter_that_really_stands_still_is_believed(load):
    hours, used = np.arange(DAYS * 24), means(60)[1]
    used = {
        "stops": np.where((hours > 700) & ((hours % 50 == 0) | (hours % 300 < 70)), 0, used),
        "sun": means(60, SUN)[1],
        "coarse": np.diff(np.floor(np.cumsum(used) / 150), prepend=0),
        "bursts": used * (np.random.default_rng(8).random(len(used)) < 0.2),
        "rain today": 0.2 * (hours % 96 == 10),
    }[load]
    totals = np.cumsum(used.reshape(DAYS, 24) if load == "rain today" else used, axis=-1).ravel() - used
    (found,) = slotted([(hours * HOUR, totals + 5000 * (load != "rain today"))], [Meaning("counter")])
    assert found.dropouts.sum() == 0
    assert np.nansum(found.values) == pytest.approx(used[:-1].sum())


def test_a_counter_that_writes_on_change_and_catches_up_after_a_silence():
    seconds, totals = counter()
    kept = (seconds < 30 * DAY) | (seconds > 30.7 * DAY)
    found = curves(seconds[kept], totals[kept], kind="counter", absent="previous")
    assert_right_but_for(found[:-1], truth(60)[:-1], list(range(719, 737)))


def test_a_counter_of_the_day_so_far():
    seconds, totals = counter()
    today = totals - np.repeat(totals[::24], 24)
    assert_right_but_for(curves(seconds, today, kind="counter"), truth(60), list(range(23, LAST + 1, 24)))
    ending = curves(seconds + HOUR - 1e-6, np.cumsum(truth(60), axis=1).ravel(), kind="counter", stamps="end")
    assert_right_but_for(ending, truth(60), [0])


def test_a_counter_through_a_doubled_hour_and_a_change_of_rate():
    seconds = np.r_[np.arange(0, 30 * DAY, 900.0), np.arange(30 * DAY, DAYS * DAY, 300.0)]
    clock = np.where(seconds >= 10 * DAY + 3 * HOUR, seconds - HOUR, seconds)
    found = curves(clock, seconds / 900, kind="counter")
    assert_allclose(found[:-1], 1)


def test_a_counter_that_is_read_at_any_time():
    seconds = np.sort(np.random.default_rng(6).uniform(0, DAYS * DAY, DAYS * 200))
    found = curves(seconds, seconds, kind="counter")
    assert np.isnan(found).mean() < 0.2
    assert_allclose(found[~np.isnan(found)], DAY / found.shape[1])


def test_a_counter_that_writes_only_when_it_moves():
    seconds, values = means(15, SUN)
    moved = values > 0
    found = curves(seconds[moved] + 900, np.cumsum(values)[moved], kind="counter", absent="previous")
    assert_allclose(found[1:-1], truth(15, SUN)[1:-1], atol=1e-6)


def test_a_counters_pulses_get_no_slots_finer_than_they_come():
    seconds = np.cumsum(np.random.default_rng(7).choice([1800.0, 2100, 2400], DAYS * 40))
    assert curves(seconds, np.arange(len(seconds)), kind="counter", absent="previous").shape[1] <= 48


def test_a_kind_that_is_not_stated_shows():
    seconds, totals = counter()
    assert kind_of(seconds, totals) == kind_of(seconds, totals - np.repeat(totals[::24], 24)) == "counter"
    assert kind_of(*joined(means(60), means(15, SIGNAL / 4), 30 * DAY)) == "amount"
    assert kind_of(*joined(means(30), means(60, SIGNAL * 2), 30 * DAY)) == "amount"
    assert kind_of(*joined(means(60), means(15), 30 * DAY)) is None
    assert kind_of(*means(15, SUN)) is None


FIRST_DAWN = 27  # It is dark on the first day but not on the second, so nothing shows that the logger ran.


def inverter(silent=()):
    seconds, values = means(15, SUN)
    kept = values > 0
    for start, stop in silent:
        kept &= (seconds < start * DAY) | (seconds >= stop * DAY)
    return curves(seconds[kept], values[kept], absent="zero"), np.where(kept, values, 0).reshape(DAYS, -1)


def test_nights_and_faults_without_rows_are_zero():
    assert_right_but_for(*inverter([(30.5, 31), (40, 43)]), [FIRST_DAWN])


def test_a_logger_that_stops_gives_gaps_and_no_false_zero():
    found, _ = inverter([(25, 45), (50.5, DAYS)])
    assert np.isnan(found[25:45]).all()
    assert np.isnan(found[51:]).all()
    assert np.isnan(found[50, 48:70]).all()
    assert_array_equal(found[~np.isnan(found)], truth(15, SUN)[~np.isnan(found)])
    assert np.isnan(found[[0, 24, 45]]).sum() <= 2


def test_a_bad_reading_is_not_an_absent_one():
    seconds, values = means(15, SUN)
    values[3000] = np.inf
    assert_right_but_for(
        curves(seconds[values > 0], values[values > 0], absent="zero"), truth(15, SUN), [FIRST_DAWN, 3000]
    )


def test_amounts_at_any_time_are_summed():
    seconds = np.sort(np.random.default_rng(3).uniform(0, DAYS * DAY, 3000))
    found = curves(seconds, np.ones(3000), kind="amount", absent="zero")
    assert found.shape == (DAYS, 24)
    assert np.nansum(found) == pytest.approx(3000, abs=3)
    assert_allclose(found[1:-1].ravel(), np.bincount((seconds // HOUR).astype(int))[24 : (DAYS - 1) * 24])


def on_change(seconds, values, stop=DAYS):
    kept = (np.diff(values, prepend=np.nan) != 0) & (seconds < stop * DAY)
    return seconds[kept], values[kept]


def test_a_value_holds_until_the_next_row_while_its_logger_lives():
    seconds, x = means(15)
    x, y = x.round(), np.where((seconds > 25 * DAY) & (seconds < 40 * DAY), 0, (x / 10).round())
    meanings = [Meaning(absent="previous")] * 2
    found = slotted([on_change(seconds, x, 50), on_change(seconds, y, 50)], meanings)
    for one, values in zip(found, (x, y), strict=True):
        assert_allclose(one.values[:49], values.reshape(*one.values.shape, -1).mean(axis=2)[:49])
        assert np.isnan(one.values[50:, 1:]).all()
    _, dead = slotted([on_change(seconds, x), on_change(seconds, y, 50)], meanings)
    assert np.isnan(dead.values[51:]).all()


def test_a_held_value_is_averaged_over_time():
    seconds = (np.arange(DAYS)[:, None] * DAY + [0, 6.25 * HOUR, 22 * HOUR]).ravel()
    assert curves(seconds, np.tile([16, 20, 16], DAYS), absent="previous")[0, 24:26].tolist() == [16, 20]
    found = curves(seconds, np.tile([16, 20, 16], DAYS), cap=24, absent="previous")
    assert_allclose(found[:-1], np.tile([16] * 6 + [19] + [20] * 15 + [16] * 2, (DAYS - 1, 1)))


def test_what_missing_rows_mean_shows_in_those_that_are_there():
    def likely(seconds, values, kept):
        return likely_absent(trace(seconds[kept], values[kept]), DAY)

    (seconds, load), (_, sun) = means(15), means(15, SUN)
    by_chance, by_day = np.random.default_rng(4).random(len(seconds)) > 0.3, sun > 0
    stepped = (load / 2).round()
    assert likely(seconds, sun, by_day) == "zero"
    assert likely(seconds, stepped, np.diff(stepped, prepend=0) != 0) == "previous"
    for values, kept in (
        (load, by_chance),
        (load, by_day),
        (stepped, by_chance),
        (sun, by_chance),
        (sun, sun >= 0),
    ):
        assert likely(seconds, values, kept) == "gap"


def test_a_clock_that_is_an_hour_out_for_part_of_the_time_shows():
    rng = np.random.default_rng(5)
    x = truth(60).ravel() + np.cumsum(rng.normal(size=DAYS * 24))
    y = -2 * np.r_[x[: 30 * 24], x[30 * 24 - 1 : -1]] + rng.normal(size=len(x))
    assert slots_apart(x.reshape(DAYS, 24), y.reshape(DAYS, 24), 14).tolist() == [0, 1]
    assert slots_apart(x.reshape(DAYS, 24), rng.normal(size=(DAYS, 24)), 14).tolist() == [0, 0]
