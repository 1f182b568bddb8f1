"""Every number of the default test that was set by simulation.

`python -m benchmarks.calibration --only corrections` measures the effect of doing without each.
"""

# A variance that is taken at the measured gap counts the gap's own noise twice or more. `lower` and the screen
# count this share of it where the gap is all noise.
NOISE_VARIANCE = 1 / 3
# The error of a squared length grows with it, so `upper` is symmetric on this power of it. The slope's, and
# every `lower`, are symmetric on the distance itself.
UPPER_POWER = 0.85
# A mean of squares of X falls short in most samples, and then also looks too steady. `upper` adds this many
# times its relative variance.
X_SHORTFALL = 8.0
# Dependent curves turn their eigenvectors further than independent ones. `upper` allows this factor.
LEAK = 2.0

# An autocorrelation this strong is dependence. Dividing by a weaker one would mistake noise for drift.
CLEAR_CORRELATION = 0.3
# Nearer to 1, the allowance for dependence would rest on the last digits of a noisy estimate.
STRONGEST_CORRELATION = 0.95
# A fit absorbs more of errors that follow their neighbours: the leverage counts 1 + this * correlation times.
DEPENDENT_LEVERAGE = 2.0

# A correlation of neighbouring blocks beyond these is slow drift, in X and in the errors; in full at twice them.
X_DRIFT = 0.3
ERROR_DRIFT = 0.2
# Drift hides (DRIFT_CURVES / curves) ** DRIFT_POWER times the bias, since a longer window shows more of it.
DRIFT_CURVES = 360.0
DRIFT_POWER = 1.5

# `upper` covers every direction of X if that leaves this share of the curves to judge the noise by. Otherwise
# it covers as many directions as that share.
SPARE_SHARE = 1 / 3
# The residuals' size stands in for the other directions. Its error is skewed, so it counts this many times.
EXCESS_WEIGHT = 2.0
