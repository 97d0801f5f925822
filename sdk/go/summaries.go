package agentkernel

import (
	"context"
	"fmt"
	"strings"
	"unicode/utf8"

	"agentkernel.internal/agentkernel/protocol"
)

const (
	defaultInstructions = "You keep the notes of a conversation, so that the assistant can go on without its older part. " +
		"Keep names, numbers, facts, decisions, what the tools found, and what the user has asked for that is not done yet."
	summaryPrompt = "<notes>\n%s\n</notes>\n\n<conversation>\n%s\n</conversation>\n\n" +
		"Write the notes anew, with what matters from both, in at most %d words. Give only the notes."
	scratchKey = "compaction_of"
	// Bytes, not characters: a token is about three bytes both in Chinese and in code.
	bytesPerToken = 3
	minPieceSize  = 200
)

// summarizer uses the session's model in a fork. Forking is the only way to copy a provider's key.
type summarizer struct {
	session      *Session
	instructions string
	window       int
}

// summarize merges the messages into the notes piece by piece. A piece that is too long for the provider is halved.
func (z summarizer) summarize(ctx context.Context, notes string, older []protocol.Message) (string, error) {
	scratch := z.session.client.NewSession()
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
		defer cancel()
		// If this fails, the next compaction deletes the fork.
		_, _ = scratch.Delete(ctx, protocol.Delete{Permanent: true})
	}()
	firstID, err := z.fork(ctx, scratch)
	if err != nil {
		return "", err
	}
	pieceSize, words := max(z.window/2*bytesPerToken, minPieceSize), min(max(z.window/16, 20), 1500)
	for rest := plainText(older); rest != ""; {
		piece := truncate(rest, pieceSize)
		// FromMessageID hides the earlier pieces. It also makes the send fail if the fork was deleted. A plain send
		// would create a new session and send the conversation to the default provider.
		send := protocol.Send{Message: fmt.Sprintf(summaryPrompt, notes, piece, words), FromMessageID: firstID}
		// The fork keeps the session's agent for its provider, and so has the agent's hand-off tool.
		send.ToolChoice = "none"
		answer, err := scratch.Send(ctx, send)
		if hasCode(err, CodeContextOverflow) && len(piece)/2 >= minPieceSize {
			pieceSize = len(piece) / 2
			continue
		}
		if err != nil {
			return "", err
		}
		if answer.Refusal != "" {
			return "", errorf(CodeOutputInvalid, "The model refused to write the summary: %s", answer.Refusal)
		}
		if notes = strings.TrimSpace(answer.Content); answer.Status != "completed" || notes == "" {
			return "", errorf(CodeOutputInvalid, "The model wrote no summary; check the provider's max_tokens.")
		}
		notes, rest = truncate(notes, max(z.window/4*bytesPerToken, minPieceSize)), rest[len(piece):]
	}
	return notes, nil
}

// fork copies the session through its first message, removes everything but the provider, and returns that message's
// id.
func (z summarizer) fork(ctx context.Context, scratch *Session) (string, error) {
	page, err := z.session.Messages(ctx, protocol.MessageQuery{Limit: 1, OmitMedia: true})
	if err != nil {
		return "", err
	}
	if len(page.Messages) == 0 {
		return "", errorf(CodeNotFound, "The session was deleted.")
	}
	firstID := page.Messages[0].MessageID
	fork := protocol.Fork{SourceSessionID: z.session.id, NewSessionID: scratch.id, ThroughMessageID: firstID}
	if _, err := z.session.client.SessionFork(ctx, fork); err != nil {
		return "", err
	}
	bare := protocol.Update{Toolsets: []string{}, SharedTools: []string{}, Limits: &protocol.Limits{}}
	bare.Metadata = map[string]any{scratchKey: z.session.id}
	if _, err := scratch.Update(ctx, bare); err != nil {
		return "", err
	}
	list, err := scratch.ToolList(ctx)
	if err != nil {
		return "", err
	}
	for _, tool := range list.Tools {
		if err := scratch.Unregister(ctx, tool.Name); err != nil {
			return "", err
		}
	}
	for _, command := range []string{"context.reset", "context.seed.clear"} {
		if err := scratch.Call(ctx, command, nil, nil); err != nil {
			return "", err
		}
	}
	_, err = scratch.SystemPromptSet(ctx, protocol.PromptSet{SystemPrompt: z.instructions})
	return firstID, err
}

// deleteScratchSessions deletes forks left by a process that died while summarising.
// The next compaction retries any that fail.
func deleteScratchSessions(ctx context.Context, s *Session) {
	page, err := s.client.SessionList(ctx, protocol.SessionQuery{Metadata: map[string]any{scratchKey: s.id}})
	if err != nil {
		return
	}
	for _, each := range page.Sessions {
		_, _ = s.client.Session(each.SessionID).Delete(ctx, protocol.Delete{Permanent: true})
	}
}

func plainText(messages []protocol.Message) string {
	var text strings.Builder
	for _, message := range messages {
		for _, block := range message.Content {
			switch {
			case block.Type == "text":
				fmt.Fprintf(&text, "%s: %s\n", message.Role, block.Text)
			case block.Type == "tool_use":
				input, _ := encode(block.Input)
				fmt.Fprintf(&text, "%s called %s(%s)\n", message.Role, block.Name, input)
			case block.Type == "tool_result" && block.IsError:
				fmt.Fprintf(&text, "tool error: %s\n", block.Content)
			case block.Type == "tool_result":
				fmt.Fprintf(&text, "tool result: %s\n", block.Content)
			case block.Type != "thinking":
				fmt.Fprintf(&text, "%s attached: %s\n", message.Role, block.Type)
			}
		}
	}
	return text.String()
}

// truncate returns the longest prefix that fits in size bytes, cut at a line or word break if there is one nearby.
func truncate(text string, size int) string {
	if len(text) <= size {
		return text
	}
	for _, separator := range []byte("\n ") {
		if end := strings.LastIndexByte(text[:size], separator); end > size/2 {
			return text[:end+1]
		}
	}
	for size > 0 && !utf8.RuneStart(text[size]) {
		size--
	}
	return text[:size]
}
