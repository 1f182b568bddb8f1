import pytest
from servers import PASSWORD, postgres

from flrwatch.servers import publishing
from flrwatch.sources import database as reading


@pytest.fixture(scope="session")
def cluster():
    with postgres() as running:
        yield running


@pytest.fixture(autouse=True)
def _secret_and_short_pauses(monkeypatch):
    monkeypatch.setenv("PG_SECRET", PASSWORD)
    for module in (publishing, reading):
        monkeypatch.setattr(module, "SECONDS_BETWEEN_TRIES", (0.01,))


class Database:
    """An empty database of its own on the shared server."""

    def __init__(self, cluster):
        self.cluster, self.name = cluster, cluster.new_database()
        self.url = cluster.url(self.name)

    def sql(self, text, **options):
        return self.cluster.psql(self.name, text, **options)

    def store(self, readings, columns="site text, ts timestamptz, x numeric, y numeric"):
        self.sql(f"CREATE TABLE readings ({columns})")
        self.sql("COPY readings FROM stdin CSV", stdin=readings.to_csv(index=False, header=False))


@pytest.fixture
def database(cluster):
    return Database(cluster)
