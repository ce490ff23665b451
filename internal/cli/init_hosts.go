package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/slipway-k8s/slipway/internal/hostlist"
)

// readHosts returns the hosts in the arguments, and then those in the files. "-" is standard input in both.
func (a *app) readHosts(ctx context.Context, args, files []string) ([]hostlist.Host, error) {
	if len(args)+len(files) == 0 {
		if _, ok := terminal(a.stdin); ok {
			return nil, errors.New("name the hosts, as in `ckecli init ops@192.0.2.11 ops@192.0.2.12`, or a list of them with --file; to paste one, use --file -")
		}
		files = []string{"-"}
	}
	var list hostlist.List
	for i, arg := range args {
		if arg == "-" {
			files = slices.Concat([]string{arg}, files)
			continue
		}
		list.AddText(fmt.Sprintf("argument %d", i+1), arg)
	}
	if _, err := list.Hosts(); err != nil {
		if i := slices.IndexFunc(args, exists); i >= 0 {
			return nil, fmt.Errorf("%s is a file; to read hosts from it, write --file before it", args[i])
		}
	}
	for _, path := range files {
		read := make(chan error, 1)
		go func() { read <- a.addHostsFrom(&list, path) }()
		select {
		case <-ctx.Done(): // A terminal or a pipe may never end.
			return nil, ctx.Err()
		case err := <-read:
			if err != nil {
				return nil, err
			}
		}
	}
	hosts, err := list.Hosts()
	if err != nil {
		return nil, a.nothingWritten(err)
	}
	if list.Skipped > 0 {
		a.line(markWarning, "left out %s with a loopback or multicast address and a name, as in /etc/hosts", count(list.Skipped, "line"))
	}
	if list.Repeats > 0 {
		a.line(markWarning, "left out %s of an address that was already listed", count(list.Repeats, "repeat"))
	}
	if len(hosts) == 0 {
		return nil, errors.New("the list has no hosts; give IP addresses, as in `ckecli init ops@192.0.2.11`")
	}
	return hosts, nil
}

func (a *app) addHostsFrom(list *hostlist.List, path string) error {
	if path == "-" {
		if _, ok := terminal(a.stdin); ok {
			a.say("Paste the hosts, and end with Ctrl-D on a line of its own.")
		}
		return list.AddFile("stdin", a.stdin)
	}
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("read the list of hosts: %w", err)
	}
	defer func() { _ = file.Close() }()
	return list.AddFile(path, file)
}
