"""A package, so that the server ends with these tests and does not idle beside the rest."""
