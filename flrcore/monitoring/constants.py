"""The alarm's tuned numbers. docs/statistics/alarm.md gives what each is worth."""

# Spans of m periods get CHANCES chances of a false alarm in every m periods. That nets the number of lengths
# against the slack in the bound on E. Each length gets FEWEST at least, since its spans slide past one another.
CHANCES, FEWEST = 0.4, 1.5
# A reference that is worth only this many independent periods has its variance doubled.
FEW = 14
# No direction of the noise is trusted to be quieter than this many tolerances.
QUIETEST = 0.03
# A period is wild beyond this many times the third largest of its span, or the reference's ninth decile.
WILD = 2.0
# The periods before a span that show whether the noise has grown, and the factor on its variance from
# which that is believed. So few periods often understate it, so beyond that factor it is rounded up.
HISTORY = 12
GROWN = 2.0
# Noise seldom begins to grow, so a gap needs this much less log E against that than against steady noise.
RARE_GROWTH = 1.0
# A span fits a slope on one score for every so many of its periods.
PER_SCORE = 5
# A gap of this many standard deviations may vary by this share of its size before that counts as noise.
GLARING, VARYING = 10, 0.35
# Nor does variation count that is less persistent than the noise by this many standard errors.
SURE = 3
# An unusual X excuses no gap that would exceed the tolerance even if spread over this many periods.
SEASON = 56
