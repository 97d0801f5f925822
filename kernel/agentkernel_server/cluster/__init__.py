"""Runs several nodes as one kernel. See docs/architecture.md.

A client connects to any node, its edge node. A session runs on the node that holds its lease, its owner. The edge
forwards the session's commands to the owner, where a `RemoteClient` runs the usual handlers. The edge also keeps a copy
of the client's registrations, so that it can restore them on the next owner after a failover.
"""
