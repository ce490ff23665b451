package server

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/etcdclient"
	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/observed"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/wait"
)

// Reach gives a command the cluster's API, through SSH to the control planes alone. It returns with the first
// healthy API server, and the client goes on following the healthy ones until done is called. It needs no leader.
func Reach(ctx context.Context, o Options, st *state.State) (client *kube.Client, done func(), err error) {
	if !st.Trust.Exists() {
		return nil, nil, errors.New("the cluster has not been built; run `ckecli apply FILE`")
	}
	l, done, err := reach(ctx, o, st, scope{}, "no API server can be reached", func(l *links) attempt {
		nodes, hasAPI := l.aim(st)
		a := attempt{reached: hasAPI}
		for address, n := range nodes {
			a.note(address, n, "its API server is not healthy")
		}
		return a
	})
	if err != nil {
		return nil, nil, err
	}
	return l.kube, done, nil
}

// ReachEtcd is Reach for the cluster's etcd. It returns with the first member that has a quorum behind it,
// and needs no API server.
func ReachEtcd(ctx context.Context, o Options, st *state.State) (client *etcdclient.Client, done func(), err error) {
	l, done, err := reach(ctx, o, st, scope{etcd: true}, "etcd cannot be reached", func(l *links) attempt {
		nodes, _ := l.aim(st)
		seen := l.etcd.Latest()
		a := attempt{reached: seen.Healthy, reasons: []string{seen.Message}}
		for address, n := range nodes {
			if n.Report != nil && n.Report.Services[service.Etcd].State == service.Running {
				a.hopeful = true
			} else {
				a.note(address, n, "etcd does not run")
			}
		}
		return a
	})
	if err != nil {
		return nil, nil, err
	}
	return l.etcd, done, nil
}

// attempt is how far a command has got with the control planes.
type attempt struct {
	reached bool
	// hopeful means that waiting may help.
	hopeful bool
	reasons []string
}

// note records why a node does not serve: it is unknown, or has the fault.
func (a *attempt) note(address string, n observed.Node, fault string) {
	if n.Report == nil {
		fault = n.Unknown
	}
	a.hopeful = a.hopeful || n.Connecting
	a.reasons = append(a.reasons, address+": "+fault)
}

// reach opens links, tries at each change until they serve, and keeps them aimed until done is called.
func reach(ctx context.Context, o Options, st *state.State, follows scope, failure string, try func(*links) attempt) (l *links, done func(), err error) {
	identity, err := o.Store.Identity(ctx)
	if err != nil {
		return nil, nil, err
	}
	woken := make(chan struct{}, 1)
	l = newLinks(o, agentapi.Caller{ClusterID: identity.ClusterID}, func() { wait.Wake(woken) }, follows)
	patience, cancel := context.WithTimeout(ctx, inspectPatience)
	defer cancel()
	for a := try(l); !a.reached; a = try(l) {
		if !a.hopeful || patience.Err() != nil {
			l.close()
			slices.Sort(a.reasons)
			return nil, nil, errors.Join(ctx.Err(), fmt.Errorf("%s (%s); see `ckecli status`", failure, strings.Join(a.reasons, "; ")))
		}
		select {
		case <-woken:
		case <-patience.Done():
		}
	}

	ended := make(chan struct{})
	var following sync.WaitGroup
	following.Go(func() {
		for {
			select {
			case <-ended:
				return
			case <-woken:
				l.aim(st)
			}
		}
	})
	return l, sync.OnceFunc(func() {
		close(ended)
		following.Wait()
		l.close()
	}), nil
}
