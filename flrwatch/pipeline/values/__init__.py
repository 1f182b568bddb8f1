"""The typed value of each cached step, with the rows that it gives the result tables."""
