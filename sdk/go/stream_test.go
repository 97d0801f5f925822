package agentkernel

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"agentkernel.internal/agentkernel/protocol"
	"github.com/coder/websocket"
)

// connectToBusyKernel returns both ends of a connection to a kernel that greets and then reads nothing.
func connectToBusyKernel(t *testing.T) (*socket, *websocket.Conn) {
	accepted := make(chan *websocket.Conn, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if conn, err := websocket.Accept(w, r, nil); err == nil {
			hello := fmt.Appendf(nil, `{"payload":{"protocol_version":%d}}`, protocol.Version)
			conn.Write(t.Context(), websocket.MessageText, hello)
			accepted <- conn
		}
	}))
	t.Cleanup(server.Close)
	s, _, err := (&address{url: server.URL}).openSocket(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	kernel := <-accepted
	t.Cleanup(func() { s.conn.CloseNow(); kernel.CloseNow() })
	return s, kernel
}

func TestAPingFromAKernelThatIsNotReadingDoesNotEndTheConnection(t *testing.T) {
	s, kernel := connectToBusyKernel(t)
	go s.conn.Write(t.Context(), websocket.MessageText, make([]byte, 16<<20))
	// The write has begun, and is more than the operating system buffers.
	if _, _, err := kernel.Reader(t.Context()); err != nil {
		t.Fatal(err)
	}
	pinging, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	kernel.Ping(pinging)
	kernel.Write(t.Context(), websocket.MessageText, []byte("after the ping"))
	if _, data, err := s.conn.Read(t.Context()); string(data) != "after the ping" {
		t.Fatalf("read %q, %v", data, err)
	}
}

func TestAKernelThatAnswersNoPingIsKeptUntilItFallsSilent(t *testing.T) {
	s, kernel := connectToBusyKernel(t)
	go func() {
		for err := error(nil); err == nil; {
			_, _, err = s.conn.Read(t.Context())
		}
	}()
	silent := make(chan struct{})
	go func() {
		s.untilSilent(t.Context(), 200*time.Millisecond)
		close(silent)
	}()
	for range 50 {
		kernel.Write(t.Context(), websocket.MessageText, []byte("{}"))
		select {
		case <-silent:
			t.Fatal("a kernel that was sending was given up")
		case <-time.After(20 * time.Millisecond):
		}
	}
	<-silent
}
