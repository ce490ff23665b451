package rivers

import (
	"cmp"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"unsafe"
)

const (
	// bufferSize is the point from which splicing is the cheaper way.
	bufferSize = 8 << 10
	// spliceLength is how much is spliced once a read has filled the buffer.
	spliceLength = 16 << 20
)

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
			_, err = to.ReadFrom(io.LimitReader(from, spliceLength)) // splice(2) on Linux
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
	err    error
}

func (m *message) receive(fd uintptr) bool {
	m.buffer = buffers.Get().(*[bufferSize]byte)
	n, ready := m.call(syscall.SYS_READ, fd, m.buffer[:])
	if m.unsent = m.buffer[:n]; n == 0 {
		m.release()
	}
	return ready
}

func (m *message) send(fd uintptr) bool {
	for len(m.unsent) > 0 && m.err == nil {
		n, ready := m.call(syscall.SYS_WRITE, fd, m.unsent)
		if m.unsent = m.unsent[n:]; !ready {
			return false
		}
	}
	return true
}

// call goes past the scheduler, since the sockets never block. A write to loopback also does the receiver's
// half of TCP, which takes long enough for the scheduler to wake another thread in this one's place.
func (m *message) call(trap, fd uintptr, data []byte) (n int, ready bool) {
	for {
		done, _, errno := syscall.RawSyscall(trap, fd, uintptr(unsafe.Pointer(&data[0])), uintptr(len(data)))
		switch errno {
		case 0:
			return int(done), true
		case syscall.EINTR:
		case syscall.EAGAIN:
			return 0, false
		default:
			m.err = errno
			return 0, true
		}
	}
}

func (m *message) release() {
	buffers.Put(m.buffer)
	m.buffer, m.unsent = nil, nil
}
