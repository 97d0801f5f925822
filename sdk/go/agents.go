package agentkernel

import (
	"context"
	"encoding/json"

	"agentkernel.internal/agentkernel/protocol"
)

// A key that provider.update sets is bound to the origin in use, which may be the agent's.
var needsAgent = setOf("session.send", "session.retry", "provider.update")

// WithAgent returns a handle whose runs use the newest version of an agent that [Client.AgentPut] has defined. The
// handle sets the session's agent before a run, unless the session has that agent or was handed off from it.
func (s *Session) WithAgent(name string) *Session { return s.WithAgentVersion(name, 0) }

// WithAgentVersion is like [Session.WithAgent], but pins the session to a version. Version 0 follows the newest.
func (s *Session) WithAgentVersion(name string, version int64) *Session {
	return &Session{client: s.client, id: s.id, agent: &agentChoice{name, version}}
}

type agentChoice struct {
	Name    string `json:"agent"`
	Version int64  `json:"agent_version,omitzero"`
}

func (a *agentChoice) isChosen(info *protocol.SessionInfo) bool {
	if info.HandedOffFrom != "" {
		return info.HandedOffFrom == a.Name
	}
	if a.Version == 0 {
		return info.Agent == a.Name && !info.AgentPinned
	}
	return info.Agent == a.Name && info.AgentPinned && info.AgentVersion != nil && *info.AgentVersion == a.Version
}

// prepareAgent gives the session the handle's agent if the command needs that, and returns the payload to send.
func (s *Session) prepareAgent(ctx context.Context, command string, payload any) (any, error) {
	if s.agent == nil || !needsAgent[command] {
		return payload, nil
	}
	if s.agent.Name == "" {
		return nil, errorf(CodeInvalidRequest, "The agent's name is empty; give WithAgent the name of an agent.")
	}
	fields, err := fieldsOf(payload)
	if err != nil {
		return nil, notJSON(command, err)
	}
	if string(fields["agent"]) == `""` || !isBlank(fields["agent"]) || !isBlank(fields["agent_version"]) {
		return payload, nil
	}
	// Not cached, because another process may change or delete the session at any time.
	info, err := s.Info(ctx)
	if err != nil || s.agent.isChosen(info) || (command == "session.retry" && info.Session == nil) {
		return payload, err
	}
	// A send that is repeated under the caller's key must have the same fields, and would then name no agent.
	if command != "session.send" || !isBlank(fields["idempotency_key"]) {
		return payload, s.Call(ctx, "session.update", s.agent, nil)
	}
	choice, err := encode(s.agent)
	if err == nil {
		err = json.Unmarshal(choice, &fields)
	}
	return fields, err
}
