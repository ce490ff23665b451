package main

import (
	"os"
	"os/signal"
	"runtime"
	"syscall"
)

// pause sleeps until it is told to stop. As PID 1 of a pod that shares its
// process namespace, it inherits every orphan and must reap it.
func pause() {
	runtime.GOMAXPROCS(1)
	// Separate channels, so that a burst of exits cannot crowd out a stop.
	stop, exited := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM, syscall.SIGINT)
	signal.Notify(exited, syscall.SIGCHLD)
	for {
		reap()
		select {
		case <-stop:
			return
		case <-exited:
		}
	}
}

func reap() {
	for {
		if pid, err := syscall.Wait4(-1, nil, syscall.WNOHANG, nil); pid <= 0 && err != syscall.EINTR {
			return
		}
	}
}
