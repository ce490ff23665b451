package main

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/slipway-k8s/slipway/internal/keeper"
	"github.com/slipway-k8s/slipway/internal/rivers"
)

func runRivers(args []string, stderr io.Writer) error {
	s := newService("rivers", stderr)
	var opts rivers.Options
	listen := s.flags.String("listen", "", "`host:port` to listen on")
	upstreams := s.flags.String("upstreams", "", "comma-separated `host:port` list; overrides the file's")
	s.flags.DurationVar(&opts.CheckInterval, "check-interval", 0, "time between checks; overrides the file's")
	s.flags.DurationVar(&opts.DialTimeout, "dial-timeout", time.Second, "wait for an upstream before trying the next")
	s.flags.DurationVar(&opts.KeepAlive, "dial-keep-alive", 15*time.Second, "TCP keep-alive period towards upstreams")
	s.flags.DurationVar(&opts.ShutdownTimeout, "shutdown-timeout", time.Second, "wait for open connections on stop; 0 means no limit")
	if err := s.parse(args); err != nil {
		return err
	}
	switch {
	case *listen == "":
		return s.misuse("give --listen")
	case s.ConfigFile == "" && *upstreams == "":
		return s.misuse("give --config or --upstreams")
	case min(opts.CheckInterval, opts.DialTimeout, opts.ShutdownTimeout) < 0:
		return s.misuse("--check-interval, --dial-timeout and --shutdown-timeout cannot be negative")
	}

	ctx, stop := begin()
	defer stop()
	holds := make(chan os.Signal, 4)
	signal.Notify(holds, syscall.SIGUSR1, syscall.SIGUSR2)
	defer signal.Stop(holds)
	listener, err := listenTCP(ctx, *listen)
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }()
	s.Log.Info("listening", "address", listener.Addr().String())
	opts.Log = s.Log
	proxy := rivers.New(opts)
	go followHolds(ctx, proxy, holds)
	var serving sync.WaitGroup
	defer serving.Wait()
	// Until there are upstreams, clients wait in the listener's backlog.
	serve := sync.OnceFunc(func() { serving.Go(func() { proxy.Serve(ctx, listener) }) })
	return keeper.Run(ctx, s.Options, keeper.Job[rivers.Config]{
		Override: func(config *rivers.Config) {
			if *upstreams != "" {
				config.Upstreams = strings.Split(*upstreams, ",")
			}
		},
		Apply: func(_ context.Context, config rivers.Config) error {
			proxy.Configure(config)
			serve()
			return nil
		},
		Interval: time.Hour,
	})
}

// listenTCP has connections inherit their keep-alives, which spares each of them four system calls.
func listenTCP(ctx context.Context, address string) (net.Listener, error) {
	config := net.ListenConfig{KeepAlive: -1, Control: func(_, _ string, socket syscall.RawConn) (err error) {
		const seconds = 15
		controlErr := socket.Control(func(fd uintptr) {
			err = errors.Join(
				syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_KEEPALIVE, 1),
				syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_KEEPIDLE, seconds),
				syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_KEEPINTVL, seconds))
		})
		return errors.Join(controlErr, err)
	}}
	// Go would listen with Multipath TCP, from which every connection would have to fall back.
	config.SetMultipathTCP(false)
	return config.Listen(ctx, "tcp", address)
}

// longestHold stays below the 2 s after which an API server counts etcd as down.
const longestHold = 1500 * time.Millisecond

// followHolds holds the clients at SIGUSR1, and releases them at SIGUSR2.
func followHolds(ctx context.Context, proxy *rivers.Proxy, signals <-chan os.Signal) {
	for {
		select {
		case <-ctx.Done():
			return
		case received := <-signals:
			if received == syscall.SIGUSR1 {
				proxy.Hold(longestHold)
			} else {
				proxy.Release()
			}
		}
	}
}
