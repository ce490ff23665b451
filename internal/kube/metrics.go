package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
)

// Metrics reads /metrics from the one API server at that address, as text.
func (c *Client) Metrics(ctx context.Context, address string) (io.ReadCloser, error) {
	s := c.servers.find(address)
	if s == nil {
		return nil, errors.New("it is not healthy")
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://localhost:6443/metrics", http.NoBody)
	if err != nil {
		return nil, err
	}
	request.Header.Set("User-Agent", fieldManager)
	response, err := s.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		_ = response.Body.Close()
		return nil, fmt.Errorf("it answers %s for /metrics", response.Status)
	}
	return response.Body, nil
}

func (s *servers) find(address string) *server {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.list, func(one *server) bool { return one.address == address }); i >= 0 {
		return s.list[i]
	}
	return nil
}
