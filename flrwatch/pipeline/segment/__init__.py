"""One segment's share of a step, in the terms of `flrcore`."""
