package rivers

import (
	"cmp"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	pipeSize = 1 << 20
	// spliceLength is how much passes through a pipe before it is given back.
	spliceLength = 64 << 20
)

// pipe moves a stream from one socket to another within the kernel.
type pipe struct {
	out, in uintptr
	held    int
	caller
}

// splice moves up to about spliceLength bytes, or none if there is no pipe to be had.
func splice(sink, source syscall.RawConn) error {
	var ends [2]int
	if unix.Pipe2(ends[:], unix.O_CLOEXEC|unix.O_NONBLOCK) != nil {
		return nil
	}
	defer func() { _, _ = unix.Close(ends[0]), unix.Close(ends[1]) }()
	p := pipe{out: uintptr(ends[0]), in: uintptr(ends[1])}
	_, _ = unix.FcntlInt(p.in, unix.F_SETPIPE_SZ, pipeSize) // A smaller pipe is only slower.
	fill, drain := p.fill, p.drain
	for moved := 0; moved < spliceLength; {
		if err := cmp.Or(source.Read(fill), os.NewSyscallError("splice", p.err)); err != nil || p.held == 0 {
			return err
		}
		moved += p.held
		if err := cmp.Or(sink.Write(drain), os.NewSyscallError("splice", p.err)); err != nil {
			return err
		}
	}
	return nil
}

func (p *pipe) fill(fd uintptr) (ready bool) {
	p.held, ready = p.move(p.in, fd, pipeSize)
	return ready
}

func (p *pipe) drain(fd uintptr) bool {
	for p.held > 0 && p.err == nil {
		n, ready := p.move(fd, p.out, p.held)
		if p.held -= n; !ready {
			return false
		}
	}
	return true
}

func (p *pipe) move(to, from uintptr, most int) (n int, ready bool) {
	return p.call(func() (uintptr, uintptr, syscall.Errno) {
		return syscall.RawSyscall6(syscall.SYS_SPLICE, from, 0, to, 0, uintptr(most), unix.SPLICE_F_NONBLOCK)
	})
}
