package rivers

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	mebibyte       = 1 << 20
	messageSize    = 512
	blockSize      = 256 << 10
	lastingClients = 500
	// period is a prime, so that a lost or repeated buffer of any usual size shows.
	period = 1_048_573
	// patience is how long after its turn a client waits for an answer.
	patience = 20 * time.Second
)

var errChanged = errors.New("the bytes that came back are not those that were sent")

// load is a number of clients that do the same thing.
type load struct {
	name, unit string
	clients    int
	// lasting clients connect before the clock starts.
	lasting bool
	// work goes on until the end of the turn, and returns how many units it has verified.
	work func(*client) (float64, error)
}

var loads = []load{
	{name: "bulk", unit: "MiB", clients: 4, lasting: true, work: (*client).stream},
	{name: "exchanges", unit: "exchange", clients: lastingClients, lasting: true, work: func(c *client) (float64, error) { return c.repeat(c.exchange) }},
	{name: "new connections", unit: "connection", clients: 16, work: func(c *client) (float64, error) { return c.repeat(c.visit) }},
}

// run returns the work that was done in about the given time, and how long it really took.
func (l load) run(ctx context.Context, address string, length time.Duration) (work float64, took time.Duration, err error) {
	clients := make([]*client, l.clients)
	for i := range clients {
		c := newClient(address, length+patience)
		if clients[i] = c; !l.lasting {
			continue
		}
		if err := c.connect(); err != nil {
			return 0, 0, err
		}
		defer c.close()
		if err := c.exchange(); err != nil {
			return 0, 0, err
		}
	}
	turn, cancel := context.WithTimeout(ctx, length)
	defer cancel()
	var group errgroup.Group
	done, began := make([]float64, len(clients)), time.Now()
	for i, c := range clients {
		c.turn = turn
		group.Go(func() (err error) {
			done[i], err = l.work(c)
			return err
		})
	}
	err = group.Wait()
	took = time.Since(began)
	for _, units := range done {
		work += units
	}
	return work, took, errors.Join(err, ctx.Err())
}

// noise is what clients send, each from a place of its own. Its start is repeated at its end, so that no block has to wrap.
var noise = sync.OnceValue(func() []byte {
	data := make([]byte, period, period+blockSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // It never fails.
	return append(data, data[:blockSize]...)
})

func noiseAt(position, size int) []byte { return noise()[position%period:][:size] }

type client struct {
	address  string
	turn     context.Context
	deadline time.Time
	conn     *net.TCPConn
	position int
	answer   []byte
}

func newClient(address string, life time.Duration) *client {
	return &client{address: address, deadline: time.Now().Add(life), position: rand.IntN(period), answer: make([]byte, messageSize)}
}

func (c *client) connect() error {
	conn, err := (&net.Dialer{Deadline: c.deadline, KeepAlive: -1}).Dial("tcp", c.address)
	if err != nil {
		return err
	}
	c.conn = conn.(*net.TCPConn)
	return conn.SetDeadline(c.deadline)
}

func (c *client) close() { _ = c.conn.Close() }

func (c *client) repeat(step func() error) (count float64, err error) {
	for ; err == nil && (count == 0 || c.turn.Err() == nil); count++ {
		err = step()
	}
	return count, err
}

func (c *client) exchange() error {
	message := noiseAt(c.position, messageSize)
	c.position += messageSize
	if _, err := c.conn.Write(message); err != nil {
		return err
	}
	if _, err := io.ReadFull(c.conn, c.answer); err != nil {
		return err
	}
	if !bytes.Equal(c.answer, message) {
		return errChanged
	}
	return nil
}

// visit makes one exchange over a connection of its own.
func (c *client) visit() error {
	if err := c.connect(); err != nil {
		return err
	}
	defer c.close()
	return c.exchange()
}

// stream sends and receives at once, and counts both directions. It does not end with a half-close,
// after which a splicing HAProxy 2.6 was seen to drop the last bytes.
func (c *client) stream() (float64, error) {
	// total is zero until the last block is about to be sent.
	var total atomic.Int64
	var sender errgroup.Group
	sender.Go(func() (err error) {
		for sent := 0; err == nil && total.Load() == 0; sent += blockSize {
			if c.turn.Err() != nil {
				total.Store(int64(sent + blockSize))
			}
			_, err = c.conn.Write(noiseAt(c.position+sent, blockSize))
		}
		return err
	})
	block := make([]byte, blockSize)
	for received := 0; received == 0 || int64(received) != total.Load(); {
		n, err := c.conn.Read(block)
		if !bytes.Equal(block[:n], noiseAt(c.position+received, n)) {
			err = errChanged
		}
		if err != nil {
			c.close()
			_ = sender.Wait() // The cause is known.
			return 0, fmt.Errorf("after %d bytes: %w", received, err)
		}
		received += n
	}
	return 2 * float64(total.Load()) / mebibyte, sender.Wait()
}
