package agentkernel

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"math/big"
	"net/netip"
	"runtime"
	"testing"
	"time"

	"agentkernel.internal/agentkernel/protocol"
)

type orderInput struct {
	ID    int64    `json:"id" jsonschema:"The order's number."`
	Items []string `json:"items,omitempty"`
}

func lastResult(ctx context.Context, run *Run) (result protocol.ToolCallResult) {
	check(until(ctx, run, protocol.EventToolCallResult).Decode(&result))
	must(run.Result(ctx))
	return result
}

// stuck returns a tool that signals when it starts, and again when it is cancelled.
func stuck(name string) (Tool, chan *ToolCall) {
	calls := make(chan *ToolCall, 2)
	return Tool{Name: name, Handler: func(ctx context.Context, call *ToolCall) (any, error) {
		calls <- call
		<-ctx.Done()
		calls <- call
		return nil, ctx.Err()
	}}, calls
}

func TestATypedToolGetsItsSchemaFromTheStructAndKeepsLargeNumbers(t *testing.T) {
	ctx, session := newSession(t)
	check(session.Register(ctx, NewTool("act", "Acts.", func(ctx context.Context, in *orderInput) ([]any, error) {
		return []any{in, CallFrom(ctx).RunMetadata["user"], CallFrom(ctx).SessionID == session.ID()}, nil
	})))
	schema := must(session.ToolGet(ctx, protocol.ToolChoice{ToolName: "act"})).Tool.InputSchema
	equal(t, schema["required"], any([]any{"id"}))
	contains(t, string(must(json.Marshal(schema))), `"id":{"description":"The order's number.","type":"integer"}`)

	report := must(session.Send(ctx, protocol.Send{Message: "order", Metadata: map[string]any{"user": int64(1<<62 + 1)}}))
	equal(t, report.Content, `[{"id":9007199254740993,"items":["<tea>"]},4611686018427387905,true]`)
	equal(t, must(session.Messages(ctx, protocol.MessageQuery{})).Messages[1].Content[0].Name, "act")
}

func TestAnUntypedNumberStaysExactAndAFloatThatWouldRoundRefusesTheCall(t *testing.T) {
	ctx, session := newSession(t)
	check(session.Register(ctx, NewTool("act", "", func(_ context.Context, in map[string]any) (any, error) { return in["id"], nil })))
	equal(t, must(session.Send(ctx, say("order"))).Content, "9007199254740993")

	type input struct {
		ID    float64  `json:"id"`
		Items []string `json:"items"`
	}
	check(session.Register(ctx, NewTool("act", "", func(context.Context, input) (string, error) { return "ran", nil })))
	contains(t, must(session.Send(ctx, say("order"))).Content, "not run, because its input is invalid: input.id is 9007199254740993")
}

func TestDecodeRefusesEveryFloatThatWouldChange(t *testing.T) {
	type embedded struct{ Deep *float64 }
	type input struct {
		embedded
		Wide   float64
		Narrow float32
		Quoted float64 `json:",string"`
		Nested map[string][]float64
		Big    *big.Float
	}
	for given, fits := range map[string]bool{
		`{"Wide": 0.1, "Narrow": 19.99, "Quoted": "1e3", "Deep": null}`: true,
		`{"Wide": 9007199254740992, "Deep": 1e300}`:                     true,
		`{"Wide": 0.10000000000000001}`:                                 true,
		`{"Wide": 1790123456789012200}`:                                 false,
		`{"wide": 9007199254740993}`:                                    false,
		`{"Deep": -9007199254740993}`:                                   false,
		`{"Big": "0.1"}`:                                                true,
		`{"Big": "1790123456789012345"}`:                                true,
		`{"Big": "123456789012345678901234567"}`:                        false,
		`{"Big": "1.23456789012345678901234567e999"}`:                   false,
		`{"Narrow": 16777217}`:                                          false,
		`{"Narrow": 59.91386881}`:                                       false,
		`{"Quoted": "0.12345678901234567890123"}`:                       false,
		`{"Quoted": "1e-999999999"}`:                                    false,
		`{"Nested": {"a": [1, 18446744073709551615]}}`:                  false,
	} {
		if err := (&ToolCall{Input: json.RawMessage(given)}).Decode(new(input)); (err == nil) != fits {
			t.Errorf("%s gave the error %v.", given, err)
		}
	}
}

func TestWhatEncodingJSONReadsFromAStringIsAStringInTheSchema(t *testing.T) {
	type line struct {
		Price float64 `json:"price,string"`
	}
	type account struct {
		ID int64 `json:"id,string" jsonschema:"The number."`
	}
	type input struct {
		account
		Paid  *bool             `json:"paid,omitempty,string"`
		Note  string            `json:",string"`
		Lines map[string][]line `json:"lines"`
		Host  netip.Addr        `json:"host"`
		Sizes []int             `json:"string"`
	}
	ctx, session := newSession(t)
	check(session.Register(ctx, NewTool("act", "", func(_ context.Context, in input) (input, error) { return in, nil })))
	schema := must(session.ToolGet(ctx, protocol.ToolChoice{ToolName: "act"})).Tool.InputSchema
	contains(t, string(must(json.Marshal(schema))), `"id":{"description":"The number.","pattern":"^-?[0-9]+$","type":"string"}`)

	given := `{"id":"-9007199254740993","paid":"true","Note":"\"a\"","lines":{"a":[{"price":"1.5"}]},"host":"::1","string":[1]}`
	equal(t, must(session.Send(ctx, say("quoted"))).Content, given)
	contains(t, must(session.Send(ctx, say("order"))).Content, "its input is invalid")
}

func TestAnInvalidToolIsRejectedAndThePreviousToolStays(t *testing.T) {
	ctx, session := newSession(t)
	handler := func(context.Context, *ToolCall) (any, error) { return "new", nil }
	check(session.Register(ctx, act(func(context.Context, *ToolCall) (any, error) { return "old", nil })))
	for _, tool := range []Tool{
		NewTool("act", "", func(context.Context, string) (int, error) { return 0, nil }),
		NewTool("act", "", func(context.Context, struct{ C chan int }) (int, error) { return 0, nil }),
		{Name: "act"},
		{Name: "act", Handler: handler, External: true},
		{Name: "act", Handler: handler, Timeout: 30},
		{Name: "act", Handler: handler, Approval: "sometimes"},
	} {
		failsWith(t, session.Register(ctx, tool), CodeInvalidRequest)
	}
	equal(t, must(session.Send(ctx, say("act"))).Content, "old")
}

func TestHoweverAHandlerFailsTheModelGetsAnErrorResult(t *testing.T) {
	ctx, client := connect(t, Options{MaxConcurrentTools: 1})
	for want, handler := range map[string]func() (any, error){
		"no stock":                func() (any, error) { return nil, errors.New("no stock") },
		"panicked: boom":          func() (any, error) { panic("boom") },
		"nil pointer":             func() (any, error) { return nil, (*fs.PathError)(nil) },
		"exited without a result": func() (any, error) { runtime.Goexit(); return nil, nil },
		"not JSON":                func() (any, error) { return make(chan int), nil },
		`{"left":0}`:              func() (any, error) { return ToolResult{Content: map[string]int{"left": 0}, IsError: true}, nil },
		"could not be delivered":  func() (any, error) { return &ToolResult{Images: [][]byte{[]byte("no image")}}, nil },
	} {
		session := client.NewSession()
		check(session.Register(ctx, act(func(context.Context, *ToolCall) (any, error) { return handler() })))
		result := lastResult(ctx, must(session.Stream(ctx, say("act"))))
		contains(t, result.Result, want)
		equal(t, result.IsError, true)
	}
}

func TestProgressReachesTheReaderAndImagesTheHistory(t *testing.T) {
	ctx, session := newSession(t)
	seen := make(chan struct{})
	check(session.Register(ctx, act(func(_ context.Context, call *ToolCall) (any, error) {
		for i := range 1000 {
			call.Progress(i + 1)
		}
		<-seen
		return ToolResult{Content: "A chart.", Images: [][]byte{[]byte("\x89PNG\r\n\x1a\n0000")}}, nil
	})))
	for event, err := range must(session.Stream(ctx, say("act"))).Events(ctx) {
		var payload protocol.ToolCallProgress
		if check(errors.Join(err, event.Decode(&payload))); payload.Progress == json.Number("1000") {
			close(seen)
		}
	}
	result := must(session.Messages(ctx, protocol.MessageQuery{})).Messages[2].Content[0]
	equal(t, result.Images[0].Source.MediaType, "image/png")
}

func TestAHandlerIsCancelledByItsTimeout(t *testing.T) {
	ctx, session := newSession(t)
	tool, calls := stuck("act")
	tool.Timeout, tool.Idempotent = 300*time.Millisecond, true
	check(session.Register(ctx, tool))
	equal(t, lastResult(ctx, must(session.Stream(ctx, say("act")))).IsError, true)
	// On a slow machine the call may time out first, and then its handler never starts.
	eventually(t, func() bool {
		session.client.connection.mu.Lock()
		defer session.client.connection.mu.Unlock()
		return len(session.client.executor.jobs) == 0 && len(calls) != 1
	})
}

func TestAHandlerLearnsOfACancelThatItsConnectionMissed(t *testing.T) {
	for _, idempotent := range []bool{false, true} {
		network := newRelay(t)
		ctx, client := connect(t, Options{URL: network.address})
		_, other := connect(t, Options{})
		session := other.NewSession()
		tool, calls := stuck("act")
		tool.Idempotent = idempotent
		check(client.Session(session.ID()).Register(ctx, tool))
		run := must(session.Stream(ctx, say("act")))
		started := <-calls
		network.cut(true)
		check(run.Cancel(ctx))
		must(run.Result(ctx))
		network.cut(false)
		equal(t, (<-calls).ID, started.ID)
	}
}

func TestShutdownPastItsDeadlineTellsTheModelAndThePoolGoesOn(t *testing.T) {
	ctx, leaving := connect(t, Options{})
	_, staying := connect(t, Options{})
	tool, calls := stuck("pooled")
	check(leaving.Register(ctx, tool))
	session := staying.NewSession()
	run := must(session.Stream(ctx, say("pool")))
	<-calls
	check(staying.Register(ctx, NewTool("pooled", "", func(context.Context, struct{}) (string, error) { return "here", nil })))

	expired, cancel := context.WithCancel(ctx)
	cancel()
	failsWith(t, leaving.Shutdown(expired), context.Canceled)
	<-calls
	equal(t, lastResult(ctx, run).Result, shutdownMessage)
	equal(t, must(session.Send(ctx, say("pool"))).Content, "here")
	check(staying.Unregister(ctx, "pooled"))
	equal(t, must(staying.ToolList(ctx)).Tools[0].Executors, 0)
}

func TestOnlyMatchingInputWaitsForAnApproval(t *testing.T) {
	ctx, session := newSession(t)
	tool := act(func(context.Context, *ToolCall) (any, error) { return "done", nil })
	tool.Approval, tool.ApprovalWhen = "blocking", json.RawMessage(`{"required": ["id"]}`)
	check(session.Register(ctx, tool))
	equal(t, must(session.Send(ctx, say("act"))).Content, "done")

	run := must(session.Stream(ctx, say("order")))
	until(ctx, run, protocol.EventApprovalUpdated)
	waiting := must(session.ApprovalList(ctx, protocol.ApprovalQuery{Status: "committed"})).Approvals
	must(session.client.ApprovalDecide(ctx, protocol.Decision{ApprovalID: waiting[0].ApprovalID, Reason: "Too dear."}))
	contains(t, lastResult(ctx, run).Result, "Too dear.")
}

func TestAChildAgentCallsItsParentsTool(t *testing.T) {
	ctx, session := newSession(t)
	must(session.Update(ctx, protocol.Update{Toolsets: []string{"agents"}}))
	check(session.Register(ctx, act(func(_ context.Context, call *ToolCall) (any, error) {
		return "called by a child of " + must(session.client.Session(call.SessionID).Info(ctx)).ParentSessionID, nil
	})))
	contains(t, must(session.Send(ctx, say("delegate"))).Content, "called by a child of "+session.ID())
}
