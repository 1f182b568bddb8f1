"""The words that a user meets, for the foot of the report and for docs/glossary.md."""

GLOSSARY = {
    "monitor": "One relation that is watched: a response, Y, against what drives it, X.",
    "segment": "One site, meter or sensor of a monitor. Each is judged on its own.",
    "period, curve": "A day, unless the monitor says an hour or a week. Its readings make one curve.",
    "reference": "The time in which the relation was as it should be, or a relation known beforehand.",
    "expected": "What Y would be if the reference still held, given X and the calendar.",
    "usual range": "Where about 95% of periods fall while nothing has changed.",
    "gap": "Observed less expected. Its typical size is its root mean square, with the noise taken out.",
    "tolerance": "The largest typical size of the gap that does not matter to you.",
    "incident": "Opens when the gap is surely beyond the tolerance, or the readings are zero, stuck or spiking. "
    "It ends with a recovery, or when the gap changes and another incident takes over.",
    "event": "Incidents that began together across much of a fleet, and are told as one.",
    "worklist": "The open incidents in the order in which to see to them: the largest harmful gap per day first.",
    "harmless": "An incident whose gap is in the direction that does no harm, such as a saving.",
    "acknowledged": "Someone has seen the incident, and may have left a note. It stays open.",
    "adopt": "Make a later time the reference, because a change is there to stay.",
    "ok": "The segment is being judged, and no incident is open.",
    "blind": "The segment cannot be judged: its readings are stale or too few, or it has no reference.",
    "stale": "The segment's usable readings have stopped.",
    "failed": "The monitor's last run did not work, so nothing is being watched.",
    "left out": "A period that is not used, because too many of its readings are missing or unbelievable.",
    "window": "The latest periods, judged together to give a decision.",
    "decision": "A window's `deviation` (beyond the tolerance), `equivalent` (within it), `inconclusive` "
    "(it could be either) or `not_evaluated` (too few usable periods).",
    "estimate, lower, upper": "The typical size of a window's gap, with bounds on it.",
}
