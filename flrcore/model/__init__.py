"""What a reference expects of Y."""
