package rivers

import (
	"bytes"
	"crypto/rand"
	"io"
	"testing"

	"github.com/slipway-k8s/slipway/internal/testkit"
)

func TestMessagesOfAnySizePassUnchanged(t *testing.T) {
	_, client, server := joined(t)
	go func() { _, _ = io.Copy(server, server) }()
	// The longest outlasts a pipe, so the buffer takes over again.
	data := make([]byte, 70<<20)
	_, _ = rand.Read(data)
	for _, size := range []int{1, bufferSize - 1, bufferSize, 1, bufferSize + 1, len(data), 1} {
		go func() { _, _ = client.Write(data[:size]) }()
		got := make([]byte, size)
		_, err := io.ReadFull(client, got)
		testkit.Must(t, err)
		if !bytes.Equal(got, data[:size]) {
			t.Fatalf("%d bytes came back changed", size)
		}
	}
}
