package agentkernel

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"reflect"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"agentkernel.internal/agentkernel/protocol"
)

const testToken = "a-token-for-these-tests-only"

// dieWithParent runs the agentkernel command until stdin closes, so that a test that panics leaves no server behind.
const dieWithParent = `
import os, runpy, threading
threading.Thread(target=lambda: (os.read(0, 1), os._exit(0)), daemon=True).start()
runpy.run_module("agentkernel_cli", run_name="__main__")
`

var kernelAddress, modelURL string

// TestMain starts a kernel, and a model that follows testdata/replies.jsonl.
func TestMain(m *testing.M) {
	folder, err := os.MkdirTemp("", "agentkernel")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(folder)
	for _, name := range []string{"AGENTKERNEL_URL", "AGENTKERNEL_TOKEN"} {
		os.Unsetenv(name)
	}
	modelAddress, stopModel := launch("fake-model", "--script", "testdata/replies.jsonl", "--context-window", "20000")
	defer stopModel()
	modelURL = "http://" + modelAddress
	address, stopKernel := launch("serve", "--data-dir", folder, "--protocol", "ollama", "--base-url", modelURL,
		"--model", "scripted", "--drain-seconds", "0", "--log-level", "error")
	defer stopKernel()
	kernelAddress = address
	m.Run()
}

func launch(arguments ...string) (address string, stop func()) {
	python := cmp.Or(os.Getenv("AGENTKERNEL_TEST_PYTHON"), "../../.venv/bin/python")
	command := exec.Command(python, append([]string{"-c", dieWithParent}, append(arguments, "--addr", "127.0.0.1:0")...)...)
	// None of the developer's own keys and settings, so that no test reaches a real provider.
	command.Env = []string{"AGENTKERNEL_TOKEN=" + testToken, "AGENTKERNEL_EMBEDDED_MODEL=false"}
	command.Env = append(command.Env, "AGENTKERNEL_PROVIDER_RETRY_BASE_MS=5")
	command.Stderr = os.Stderr
	input, output := must(command.StdinPipe()), must(command.StdoutPipe())
	if err := command.Start(); err != nil {
		panic(fmt.Sprintf("%v; run `make test` once, or set AGENTKERNEL_TEST_PYTHON.", err))
	}
	stop = func() {
		input.Close()
		command.Wait()
	}
	line, _ := bufio.NewReader(output).ReadString('\n')
	if address = regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(line); address == "" {
		stop()
		panic("agentkernel " + arguments[0] + " did not start.")
	}
	return address, stop
}

// must ends the test run with the error and its place.
func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %.600s, want %.600s", fmt.Sprintf("%#v", got), fmt.Sprintf("%#v", want))
	}
}

func contains(t *testing.T, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Fatalf("%.600q lacks %q", text, part)
	}
}

func failsWith(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got the error %v, want %v", err, want)
	}
}

func errorOf[T any](_ T, err error) error { return err }

// eventually is for a state that no event announces.
func eventually(t *testing.T, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("It never came about.")
		}
	}
}

func connect(t *testing.T, options Options) (context.Context, *Client) {
	ctx, cancel := context.WithTimeout(context.Background(), 80*time.Second)
	t.Cleanup(cancel)
	options.URL, options.Token = cmp.Or(options.URL, kernelAddress), testToken
	options.Logger = slog.New(slog.NewTextHandler(io.Discard, nil))
	client := must(Connect(ctx, options))
	t.Cleanup(func() { client.Close() })
	return ctx, client
}

func newSession(t *testing.T) (context.Context, *Session) {
	ctx, client := connect(t, Options{})
	return ctx, client.NewSession()
}

func say(message string) protocol.Send { return protocol.Send{Message: message} }

func act(handler func(context.Context, *ToolCall) (any, error)) Tool {
	return Tool{Name: "act", Handler: handler}
}

func readAll(ctx context.Context, run *Run) (events []Event, err error) {
	for event, err := range run.Events(ctx) {
		if err != nil {
			return events, err
		}
		events = append(events, event)
	}
	return events, nil
}

func until(ctx context.Context, run *Run, eventType string) Event {
	for event, err := range run.Events(ctx) {
		if check(err); event.Type == eventType {
			return event
		}
	}
	panic("The run had no " + eventType)
}

func last[T any](items []T) T { return items[len(items)-1] }

// relay is a proxy between a client and the kernel that can simulate network failures.
type relay struct {
	address    string
	mu         sync.Mutex
	conns      []net.Conn
	down, deaf bool
}

func newRelay(t *testing.T) *relay {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	r := &relay{address: listener.Addr().String()}
	t.Cleanup(func() { listener.Close(); r.cut(true) })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			r.mu.Lock()
			if r.down {
				client.Close()
			} else {
				kernel := must(net.Dial("tcp", kernelAddress))
				r.conns = append(r.conns, client, kernel)
				go r.copy(kernel, client, false)
				go r.copy(client, kernel, true)
			}
			r.mu.Unlock()
		}
	}()
	return r
}

func (r *relay) copy(to, from net.Conn, toClient bool) {
	defer to.Close()
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		r.mu.Lock()
		lose := toClient && r.deaf
		r.mu.Unlock()
		if !lose {
			to.Write(buffer[:n])
		}
	}
}

// cut closes all connections, and sets whether new connections are refused.
func (r *relay) cut(down bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, conn := range r.conns {
		conn.Close()
	}
	r.conns, r.down, r.deaf = nil, down, false
}

// loseAnswers drops what the kernel sends, until the next cut.
func (r *relay) loseAnswers() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.deaf = true
}
