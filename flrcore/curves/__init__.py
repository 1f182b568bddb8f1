"""From readings to curves: grids, screening, smoothing and the spaces that curves live in."""
