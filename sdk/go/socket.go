package agentkernel

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"agentkernel.internal/agentkernel/protocol"
	"github.com/coder/websocket"
)

const (
	defaultURL  = "ws://127.0.0.1:9991/ws"
	openTimeout = 10 * time.Second
)

var schemes = map[string]string{"ws": "ws", "wss": "wss", "http": "ws", "https": "wss"}

type address struct {
	url   string
	token string
	http  http.Client
}

func addressOf(options Options) (*address, error) {
	given := strings.TrimSpace(cmp.Or(options.URL, os.Getenv("AGENTKERNEL_URL"), defaultURL))
	if !strings.Contains(given, "://") {
		given = "ws://" + given
	}
	parts, err := url.Parse(given)
	if err != nil || schemes[parts.Scheme] == "" || parts.Hostname() == "" || parts.User != nil {
		// The message leaves out the URL, which may contain a password.
		return nil, errorf(CodeInvalidRequest, "The kernel's URL is malformed; give one such as %s.", defaultURL)
	}
	parts.Scheme, parts.Fragment = schemes[parts.Scheme], ""
	if parts.Path == "" || parts.Path == "/" {
		parts.Path = "/ws"
	}
	token := strings.TrimSpace(cmp.Or(options.Token, os.Getenv("AGENTKERNEL_TOKEN")))
	if strings.ContainsFunc(token, func(r rune) bool { return r < ' ' || r > '~' }) {
		return nil, errorf(CodeInvalidRequest, "The token may contain only printable ASCII; copy it again.")
	}
	client := *cmp.Or(options.HTTPClient, &http.Client{})
	// Do not follow redirects, which would send the token to another URL.
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &address{url: parts.String(), token: token, http: client}, nil
}

func (a *address) openSocket(ctx context.Context) (*socket, protocol.Hello, error) {
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	header := http.Header{}
	if a.token != "" {
		header.Set("Authorization", "Bearer "+a.token)
	}
	client, transport := a.http, &streamTransport{base: a.http.Transport}
	if transport.base == nil {
		transport.base = http.DefaultTransport
	}
	client.Transport = transport
	conn, response, err := websocket.Dial(ctx, a.url, &websocket.DialOptions{HTTPClient: &client, HTTPHeader: header})
	if err != nil {
		return nil, protocol.Hello{}, a.handshakeError(response, err)
	}
	// Events have no size limit. If the client rejected a large event, the kernel would only send it again.
	conn.SetReadLimit(-1)
	var hello struct{ Payload protocol.Hello }
	_, data, err := conn.Read(ctx)
	switch {
	case err != nil || decode(data, &hello) != nil || hello.Payload.ProtocolVersion == 0:
		err = errorf(CodeUnreachable, "%s did not send a kernel's hello message; check the URL.", a.url)
	case hello.Payload.ProtocolVersion != protocol.Version:
		version := hello.Payload.ProtocolVersion
		err = errorf(CodeUnreachable, "%s speaks protocol %d; install the SDK that came with it.", a.url, version)
	default:
		return &socket{conn: conn, stream: transport.stream, wakeup: make(chan struct{}, 1)}, hello.Payload, nil
	}
	conn.CloseNow()
	return nil, protocol.Hello{}, err
}

func (a *address) handshakeError(response *http.Response, err error) error {
	if inner, ok := errors.AsType[*url.Error](err); ok {
		err = inner.Err
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return errorf(CodeUnreachable, "TLS to %s failed (%w); trust its certificate in Options.HTTPClient.", a.url, err)
	}
	if response == nil {
		hint := "start one with `agentkernel serve`, or set AGENTKERNEL_URL to where it runs"
		return errorf(CodeUnreachable, "No kernel answers at %s (%w); %s.", a.url, err, hint)
	}
	body, _ := io.ReadAll(io.LimitReader(response.Body, 300))
	code, detail := CodeUnreachable, strings.Join(strings.Fields(string(body)), " ")
	switch response.StatusCode {
	case http.StatusUnauthorized:
		code = CodeUnauthorized
		if a.token == "" {
			detail = "It needs a token; set AGENTKERNEL_TOKEN to one from `agentkernel token create`."
		}
	case http.StatusForbidden:
		code = CodeForbidden
	}
	return errorf(code, "%s refused the connection with HTTP %d. %s", a.url, response.StatusCode, detail)
}
