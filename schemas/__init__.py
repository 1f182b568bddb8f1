"""The monitor file and the models of every table."""
