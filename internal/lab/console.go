package lab

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// openConsole returns the path of a terminal whose output is appended to a log for as long as the process lives.
// A plain file would not do: systemd reopens its console for each line, and would overwrite the last.
func openConsole(logPath string) (string, error) {
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		return "", err
	}
	fd := int(master.Fd())
	number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	if err = errors.Join(err, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0)); err != nil {
		return "", errors.Join(fmt.Errorf("open a console: %w", err), master.Close())
	}
	log, err := os.OpenFile(logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return "", errors.Join(err, master.Close())
	}
	go func() {
		for {
			_, _ = io.Copy(log, master) // Reading fails whenever nobody has the terminal open.
			time.Sleep(100 * time.Millisecond)
		}
	}()
	return fmt.Sprint("/dev/pts/", number), nil
}
