"""Database servers: connecting to them, fetching readings from them, and publishing results to Postgres."""
