// The Go SDK as a contender's client. It answers the same lines as benchmarks/worker.py.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"agentkernel.internal/agentkernel"
	"agentkernel.internal/agentkernel/protocol"
)

type turn struct {
	Prompt  string    `json:"prompt"`
	Deltas  []string  `json:"deltas"`
	Times   []float64 `json:"times"`
	Seconds float64   `json:"seconds"`
}

type query struct {
	Customer string `json:"customer"`
	Query    string `json:"query"`
	Limit    int    `json:"limit"`
}

var (
	ctx             = context.Background()
	url, toolResult = os.Args[1], os.Args[2]
	// Go does not expose the monotonic clock, so the parent says how far the wall clock is ahead of it.
	clockOffset = must(strconv.ParseFloat(os.Args[3], 64))
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func decode[T any](data json.RawMessage) (value T) {
	check(json.Unmarshal(data, &value))
	return value
}

func now() float64 { return float64(time.Now().UnixNano())/1e9 - clockOffset }

func open(client *agentkernel.Client, history, tools json.RawMessage) *agentkernel.Session {
	session := client.NewSession()
	for _, message := range decode[[]protocol.Insert](history) {
		must(session.MessageInsert(ctx, message))
	}
	find := func(context.Context, query) (string, error) { return toolResult, nil }
	for _, tool := range decode[[]struct{ Name, Description string }](tools) {
		check(session.Register(ctx, agentkernel.NewTool(tool.Name, tool.Description, find)))
	}
	return session
}

func converse(session *agentkernel.Session, prompts []string) (turns []turn) {
	for _, prompt := range prompts {
		seen, started := turn{Prompt: prompt}, now()
		for event, err := range must(session.Stream(ctx, protocol.Send{Message: prompt})).Events(ctx) {
			check(err)
			if event.Text != "" {
				seen.Times, seen.Deltas = append(seen.Times, now()), append(seen.Deltas, event.Text)
			}
		}
		seen.Seconds = now() - started
		turns = append(turns, seen)
	}
	return turns
}

func main() {
	client := must(agentkernel.Connect(ctx, agentkernel.Options{URL: url}))
	defer client.Close()
	var sessions []*agentkernel.Session
	var seen [][]turn
	var order []json.RawMessage
	fmt.Println("ready")
	for input := json.NewDecoder(os.Stdin); input.Decode(&order) == nil; {
		var answer []turn
		switch decode[string](order[0]) {
		case "open":
			sessions = nil
			for range decode[int](order[1]) {
				sessions = append(sessions, open(client, order[2], order[3]))
			}
		case "run":
			seen = make([][]turn, len(sessions))
			var running sync.WaitGroup
			for index, prompts := range decode[[][]string](order[1]) {
				running.Go(func() { seen[index] = converse(sessions[index], prompts) })
			}
			running.Wait()
		case "report":
			answer = slices.Concat(seen...)
		}
		check(json.NewEncoder(os.Stdout).Encode(answer))
	}
}
