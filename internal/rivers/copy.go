package rivers

import (
	"cmp"
	"errors"
	"net"
	"os"
	"sync"
	"syscall"
	"unsafe"
)

// bufferSize is the size of a read that is taken for the start of a stream.
const bufferSize = 8 << 10

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// transfer copies until from has ended. Small messages pass through a buffer that it holds only while it
// has one in hand, so a connection that carries nothing else needs neither memory nor pipes to wait.
// If a read fails, all that was read before has been written.
func transfer(to, from *net.TCPConn) error {
	source, sourceErr := from.SyscallConn()
	sink, sinkErr := to.SyscallConn()
	if err := errors.Join(sourceErr, sinkErr); err != nil {
		return err
	}
	var m message
	receive, send := m.receive, m.send
	for {
		if err := source.Read(receive); err != nil {
			return err
		}
		size := len(m.unsent)
		if size == 0 {
			return os.NewSyscallError("read", m.err)
		}
		err := cmp.Or(sink.Write(send), os.NewSyscallError("write", m.err))
		m.release()
		if err == nil && size == bufferSize {
			err = splice(sink, source)
		}
		if err != nil {
			return err
		}
	}
}

// message is the result of one read. Its methods report false if the socket is not ready.
type message struct {
	buffer *[bufferSize]byte
	unsent []byte
	caller
}

func (m *message) receive(fd uintptr) bool {
	m.buffer = buffers.Get().(*[bufferSize]byte)
	n, ready := m.move(syscall.SYS_READ, fd, m.buffer[:])
	if m.unsent = m.buffer[:n]; n == 0 {
		m.release()
	}
	return ready
}

func (m *message) send(fd uintptr) bool {
	for len(m.unsent) > 0 && m.err == nil {
		n, ready := m.move(syscall.SYS_WRITE, fd, m.unsent)
		if m.unsent = m.unsent[n:]; !ready {
			return false
		}
	}
	return true
}

func (m *message) release() {
	buffers.Put(m.buffer)
	m.buffer, m.unsent = nil, nil
}

func (m *message) move(trap, fd uintptr, data []byte) (n int, ready bool) {
	return m.call(func() (uintptr, uintptr, syscall.Errno) {
		return syscall.RawSyscall(trap, fd, uintptr(unsafe.Pointer(&data[0])), uintptr(len(data)))
	})
}

// caller makes system calls that never block, and keeps their failure. They are raw ones, since a write
// to loopback also does the receiver's half of TCP, and takes long enough for Go to wake another thread.
type caller struct{ err error }

func (c *caller) call(raw func() (uintptr, uintptr, syscall.Errno)) (n int, ready bool) {
	for {
		switch done, _, errno := raw(); errno {
		case 0:
			return int(done), true
		case syscall.EINTR:
		case syscall.EAGAIN:
			return 0, false
		default:
			c.err = errno
			return 0, true
		}
	}
}
