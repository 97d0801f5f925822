"""Several nodes as one kernel. docs/architecture.md tells how the parts fit.

A client's `home` is the node that it is connected to. A session's `host` is the node that holds its lease. The home
passes a session's commands down a `lane` to the host, where a `guest` stands for the client and runs the usual
handlers. The home keeps all that the guest has become there, so that it can make a new one on the next host.
"""
