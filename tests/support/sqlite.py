import tempfile
import uuid


class SqliteDirectory(tempfile.TemporaryDirectory):
    """Stands where a server would, for the SQLite store."""

    def __enter__(self):
        return self

    def new_url(self):
        return f"sqlite:///{self.name}/{uuid.uuid4().hex}.db"
