module agentkernel.internal/agentkernel

go 1.26

require (
	github.com/coder/websocket v1.8.16
	github.com/google/jsonschema-go v0.4.4
)
