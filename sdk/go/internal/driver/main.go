// Driver lets the conformance suite control this SDK. docs/writing-an-sdk.md describes the format.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"log"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"agentkernel.internal/agentkernel"
	"agentkernel.internal/agentkernel/protocol"
)

type object = map[string]any

type order struct {
	Do, ID, URL, Name, Session, Approval, Result, Throw, Message, Stream, Command, State, Agent string

	CallID                     string   `json:"call_id"`
	MaxConcurrentTools         int      `json:"max_concurrent_tools"`
	PauseAt                    int64    `json:"pause_at"`
	OutputSchema               object   `json:"output_schema"`
	MaxResultTokens            int64    `json:"max_result_tokens"`
	AgentVersion               int64    `json:"agent_version"`
	IdempotencyKey             string   `json:"idempotency_key"`
	SharedTools                []string `json:"shared_tools"`
	Provider                   *protocol.ProviderChoice
	Limit                      int64
	Idempotent, External, Echo bool
	Detach                     *protocol.CallDetach
	Metadata, Payload          object
}

// target is a client or a session.
type target interface {
	Register(context.Context, agentkernel.Tool) error
	OpenCalls(context.Context, protocol.CallQuery) iter.Seq2[protocol.OpenCall, error]
	Call(ctx context.Context, command string, payload, result any) error
}

var (
	connected      atomic.Pointer[agentkernel.Client]
	runs, finishes sync.Map
	printing       sync.Mutex
)

func main() {
	input := json.NewDecoder(os.Stdin)
	input.UseNumber()
	for {
		var o order
		if input.Decode(&o) != nil {
			return
		}
		go func() {
			value, err := execute(context.Background(), o)
			if failure, ok := errors.AsType[*agentkernel.Error](err); ok {
				emit(object{"saw": "answer", "id": o.ID, "error": object{"code": failure.Code, "message": failure.Message}})
			} else if err != nil {
				log.Fatal(err)
			} else {
				emit(object{"saw": "answer", "id": o.ID, "value": value})
			}
		}()
	}
}

func emit(line object) {
	printing.Lock()
	defer printing.Unlock()
	if err := json.NewEncoder(os.Stdout).Encode(line); err != nil {
		log.Fatal(err)
	}
}

// warningWriter prints each line of the SDK's log as a warning.
type warningWriter struct{}

func (warningWriter) Write(line []byte) (int, error) {
	emit(object{"saw": "warning", "message": string(line)})
	return len(line), nil
}

func execute(ctx context.Context, o order) (value any, err error) {
	client := connected.Load()
	session := client.Session(o.Session)
	if o.Agent != "" {
		session = session.WithAgentVersion(o.Agent, o.AgentVersion)
	}
	var to target = client
	if o.Session != "" {
		to = session
	}
	switch o.Do {
	case "connect":
		options := agentkernel.Options{URL: o.URL, MaxConcurrentTools: o.MaxConcurrentTools}
		options.Logger = slog.New(slog.NewTextHandler(warningWriter{}, nil))
		client, err = agentkernel.Connect(ctx, options)
		connected.Store(client)
	case "register":
		tool := agentkernel.Tool{Name: o.Name, Idempotent: o.Idempotent, Approval: o.Approval, MaxResultTokens: o.MaxResultTokens}
		if tool.External = o.External; !o.External {
			tool.Handler = handle
		}
		err = to.Register(ctx, tool)
	case "open_calls":
		calls := []protocol.OpenCall{}
		for call, err := range to.OpenCalls(ctx, protocol.CallQuery{State: o.State, Limit: o.Limit}) {
			if err != nil {
				return nil, err
			}
			calls = append(calls, call)
		}
		value = calls
	case "finish":
		finish, _ := finishes.Load(o.CallID)
		finish.(chan order) <- o
	case "stream":
		return stream(ctx, session, o)
	case "cancel":
		run, _ := runs.Load(o.Stream)
		err = run.(*agentkernel.Run).Cancel(ctx)
	case "command":
		err = to.Call(ctx, o.Command, o.Payload, &value)
	case "auto_compact":
		err = session.AutoCompact(ctx, agentkernel.Compaction{PauseAt: o.PauseAt})
	case "close":
		err = client.Close()
	default:
		err = fmt.Errorf("unknown order %q", o.Do)
	}
	return value, err
}

func handle(ctx context.Context, call *agentkernel.ToolCall) (any, error) {
	finish := make(chan order, 1)
	finishes.Store(call.ID, finish)
	emit(object{"saw": "call", "call_id": call.ID, "tool": call.ToolName, "input": call.Input, "run_metadata": call.RunMetadata})
	select {
	case o := <-finish:
		switch {
		case o.Throw != "":
			panic(o.Throw)
		case o.Detach != nil:
			return nil, agentkernel.DetachFor(time.Duration(o.Detach.TimeoutMS) * time.Millisecond)
		case o.Echo:
			var input object
			err := call.Decode(&input)
			return input, err
		}
		return o.Result, nil
	case <-ctx.Done():
		emit(object{"saw": "call_cancelled", "call_id": call.ID})
		return nil, ctx.Err()
	}
}

func stream(ctx context.Context, session *agentkernel.Session, o order) (any, error) {
	run, err := session.Stream(ctx, protocol.Send{
		Message: o.Message, Metadata: o.Metadata, OutputSchema: o.OutputSchema,
		IdempotencyKey: o.IdempotencyKey, Provider: o.Provider, SharedTools: o.SharedTools,
	})
	if err != nil {
		return nil, err
	}
	runs.Store(o.ID, run)
	var text string
	for event, err := range run.Events(ctx) {
		if err != nil {
			return nil, err
		}
		text = event.TextSoFar
		emit(object{"saw": "event", "id": o.ID, "type": event.Type, "seq": event.Seq, "payload": event.Payload, "text": text})
	}
	result, err := run.Result(ctx)
	if err != nil {
		return nil, err
	}
	value := object{"status": result.Status, "content": result.Content, "text": text, "refusal": nil}
	if result.Refusal != "" {
		value["refusal"] = result.Refusal
	}
	if value["agent"], value["agent_version"] = nil, result.AgentVersion; result.Agent != "" {
		value["agent"] = result.Agent
	}
	value["citations"] = append([]protocol.Citation{}, result.Citations...)
	value["warnings"] = append([]string{}, result.Warnings...)
	return value, nil
}
