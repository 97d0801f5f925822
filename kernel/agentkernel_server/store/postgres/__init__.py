"""Postgres as the record of a cluster. Imported only when there is one, since it needs the extra `cluster`."""
