"""The store of a cluster. It needs the extra `cluster`, so it is imported only when Postgres is configured."""
