"""Public holidays by country and subdivision."""

from datetime import date
from difflib import get_close_matches
from functools import cache


@cache
def known_region(code: str) -> str:
    """Return a code such as DE or AU-VIC, spelt as the `holidays` package has it."""
    import holidays

    countries = holidays.registry.EntityLoader.get_country_codes()
    country, _, part = code.upper().partition("-")
    if country not in set(countries):
        raise ValueError(f"`{code}` is no country or day; give a code such as DE or AU-VIC, or dates")
    parts = {name.upper(): name for name in holidays.country_holidays(country).subdivisions}
    if part and part not in parts:
        nearest = ", ".join(f"{country}-{parts[name]}" for name in get_close_matches(part, parts, 5, 0))
        raise ValueError(f"{country} has no subdivision `{part}`; use {nearest or country}")
    return f"{country}-{parts[part]}" if part else country


@cache
def public_holidays(region: str, year: int) -> tuple[date, ...]:
    import holidays

    country, _, part = region.partition("-")
    return tuple(holidays.country_holidays(country, subdiv=part or None, years=year))
