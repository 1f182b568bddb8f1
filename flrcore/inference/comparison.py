"""Windows of a series of curves, beside what their reference expects of them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from flrcore.algebra import squared_norms
from flrcore.arrays import Floats, Ints
from flrcore.inference.components import SpectralFit, describe, spectral_fit, too_short
from flrcore.inference.design import ROTATED, Design
from flrcore.model.drivers import Drivers
from flrcore.model.fit import least_squares
from flrcore.model.model import Expectation, Model

# A response to the detail of X that splines leave out can change by this many times the model's gain: it may flip.
_ROUGH_GAIN = 2


@dataclass(frozen=True)
class Comparison:
    """The windows of one series that share a reference. In these coordinates the L2 inner product is the dot product.

    Attributes:
        windows: (m, 2): the first row of each window, and the row after its last.
        components: How many principal components of X are compared.
        seen: What the reference expects of each row.
        model: The reference's, which says how much noise is usual. Its sampling error counts unless it is frozen.
        prefixes: The `reference_fits` that the paper's test compares with. None for a known slope.
        calendar: (rows, c): known regressors, such as the days of the week. The default method counts a gap
            along them as part of the level, and takes its components from what they leave of X.
        problem: Why the reference cannot be compared with, if it cannot.
    """

    drivers: Drivers
    y: Floats
    windows: Ints
    components: int
    seen: Expectation
    model: Model | None = None
    prefixes: SpectralFit | None = None
    calendar: Floats | None = None
    problem: str = ""

    @classmethod
    def known(cls, x: Floats, y: Floats, expected: Floats, components: int) -> Self:
        """Compare one sample with values that have no sampling error."""
        return cls(Drivers.of(x), y, np.array([[0, len(y)]]), components, Expectation.exact(expected))

    @classmethod
    def fitted(
        cls,
        sample: tuple[Floats, Floats],
        reference: tuple[Floats, Floats],
        components: int,
        design: Design = ROTATED,
        frozen: bool = False,
    ) -> Self:
        """Compare one sample (x, y) with the straight model of reference curves.

        A `frozen` reference is its k-component model, taken as exact. Otherwise the reference stands for the
        relation behind its curves: it is fitted on more components, and its sampling error counts.
        """
        (x, y), (past_x, past_y) = sample, reference
        plain = cls.known(x, y, y, components)
        problem = too_short(len(past_y), design.curves_needed(components), "reference")
        if problem := problem or describe(past_x, past_y, components).reason:
            return replace(plain, problem=problem)
        past, drivers = (replace(each, widths=()) for each in (Drivers.of(past_x), plain.drivers))
        model, _ = least_squares(past, past_y, (), components, past.periods[:0], frozen)
        model = model.frozen() if frozen else model
        prefixes = None if design.runs else reference_fits(past_x, past_y, components, design, frozen)
        with np.errstate(over="ignore", invalid="ignore"):
            return replace(plain, seen=model.expect(drivers), model=model, prefixes=prefixes)

    @property
    def regressors(self) -> Floats:
        """The constant, the calendar and X, as (rows, 1 + c + p)."""
        calendar = [] if self.calendar is None else [self.calendar]
        return np.column_stack([np.ones(len(self.y)), *calendar, self.drivers.x])

    @cached_property
    def residuals(self) -> Floats:
        return self.y - self.seen.expected

    @cached_property
    def squares(self) -> Floats:
        """The squared norms of each residual, Y and X, as (rows, 3)."""
        return np.column_stack([squared_norms(each) for each in (self.residuals, self.y, self.drivers.x)])

    @property
    def influence(self) -> Floats | None:
        """Each block's share in the error of the model's coefficients, as (12, f, q), or None if they are exact."""
        return self.model.influence if self.model else None

    @property
    def reference_curves(self) -> float:
        return len(self.model.periods) if self.model else np.inf

    @property
    def usual_noise(self) -> Floats:
        """The squared residual that is expected if nothing has changed, or 0 if that is unknown, as (rows,)."""
        if not self.model:
            return np.zeros(len(self.y))
        # The error on held-out blocks holds that of the coefficients, which is no noise to an exact model.
        of_coefficients = len(self.model.coefficients) / self.reference_curves * (self.influence is None)
        return (self.model.error * self.seen.noise_factor) ** 2 / (1 + of_coefficients)

    @property
    def rough_change(self) -> Floats:
        """The largest squared change that may lie in detail of X that its coordinates leave out, as (rows,)."""
        return (_ROUGH_GAIN * self.model.gain if self.model else 0) ** 2 * self.drivers.roughness


def reference_fits(x: Floats, y: Floats, components: int, design: Design, frozen: bool) -> SpectralFit:
    """Fit each of the paper's prefixes of a reference, or only the whole of a `frozen` one."""
    counts = design.edges(np.array([len(y)]))[0, -1 if frozen else 1 :]
    return spectral_fit(x, y, components, np.arange(len(y)) < counts[:, None])[0]
