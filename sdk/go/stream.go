package agentkernel

import (
	"io"
	"net/http"
	"sync"
	"sync/atomic"
)

const maxQueuedBytes = 64 << 10

// stream is the byte stream under a WebSocket. Writes are queued and never block. This is needed because the WebSocket
// library stops reading while it writes a pong, and closes the connection if that write takes 5 s, which can happen
// when a busy kernel is not reading.
type stream struct {
	io.ReadWriteCloser
	// receivedBytes is set whenever bytes arrive.
	receivedBytes atomic.Bool

	mu      sync.Mutex
	changed *sync.Cond
	queued  []byte
	err     error
}

func newStream(inner io.ReadWriteCloser) *stream {
	s := &stream{ReadWriteCloser: inner}
	s.changed = sync.NewCond(&s.mu)
	go s.writeQueued()
	return s
}

func (s *stream) Read(p []byte) (int, error) {
	n, err := s.ReadWriteCloser.Read(p)
	s.receivedBytes.Store(true)
	return n, err
}

func (s *stream) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		return 0, s.err
	}
	s.queued = append(s.queued, p...)
	s.changed.Broadcast()
	return len(p), nil
}

func (s *stream) Close() error {
	s.fail(io.ErrClosedPipe)
	return s.ReadWriteCloser.Close()
}

// waitForRoom blocks until the queue is short, or the stream has failed.
func (s *stream) waitForRoom() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.queued) > maxQueuedBytes && s.err == nil {
		s.changed.Wait()
	}
}

func (s *stream) writeQueued() {
	for data := s.takeQueued(); data != nil; data = s.takeQueued() {
		if _, err := s.ReadWriteCloser.Write(data); err != nil {
			s.fail(err)
		}
	}
}

// takeQueued waits for bytes to write. It returns nil once the stream has failed.
func (s *stream) takeQueued() []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.queued) == 0 && s.err == nil {
		s.changed.Wait()
	}
	data := s.queued
	s.queued = nil
	s.changed.Broadcast()
	return data
}

func (s *stream) fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.err, s.queued = err, nil
	s.changed.Broadcast()
}

// streamTransport makes one request, and puts a stream on the connection if it is upgraded.
type streamTransport struct {
	base   http.RoundTripper
	stream *stream
}

func (t *streamTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.base.RoundTrip(request)
	if err == nil {
		if body, ok := response.Body.(io.ReadWriteCloser); ok {
			t.stream = newStream(body)
			response.Body = t.stream
		}
	}
	return response, err
}
