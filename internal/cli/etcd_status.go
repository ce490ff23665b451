package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/agentclient"
	"github.com/slipway-k8s/slipway/internal/etcdclient"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
)

// etcdHost is a control plane as its own files describe it, which takes no quorum.
type etcdHost struct {
	slipway.Node
	// report is nil if err says why the node is unknown.
	report  *agentapi.Report
	err     error
	folders []agentapi.EtcdFolder
	// old means that a restore has replaced the etcd whose data is in use here.
	old bool
}

// folder finds the one in use, or with kept one that a restore has put away. It may return nil.
func (h etcdHost) folder(kept string) *agentapi.EtcdFolder {
	if i := slices.IndexFunc(h.folders, func(f agentapi.EtcdFolder) bool { return f.Kept == kept }); i >= 0 {
		return &h.folders[i]
	}
	return nil
}

func (h etcdHost) serves() bool {
	return h.report != nil && !h.old && h.report.Services[service.Etcd].Healthy
}

type etcdHosts []etcdHost

func (hs etcdHosts) haveQuorum() bool { return slices.ContainsFunc(hs, etcdHost.serves) }

// newest returns those whose log goes furthest, by raft's rule for who may be elected.
func (hs etcdHosts) newest() (best etcdHosts) {
	for _, h := range hs {
		f := h.folder("")
		if f == nil || f.Problem != "" || h.old {
			continue
		}
		order := 1
		if len(best) > 0 {
			order = cmp.Or(cmp.Compare(f.Term, best[0].folder("").Term), cmp.Compare(f.Index, best[0].folder("").Index))
		}
		if order > 0 {
			best = nil
		}
		if order >= 0 {
			best = append(best, h)
		}
	}
	return best
}

func (hs etcdHosts) find(address string) (etcdHost, bool) {
	if i := slices.IndexFunc(hs, func(h etcdHost) bool { return h.Address == address }); i >= 0 {
		return hs[i], true
	}
	return etcdHost{}, false
}

// surveyEtcd asks the control planes side by side, those that are leaving too.
func (s *session) surveyEtcd(ctx context.Context, st *state.State) (hosts etcdHosts, err error) {
	if st.Bootstrap == nil || !st.Bootstrap.Done {
		return nil, errors.New("the cluster has no etcd yet; run `ckecli apply FILE`")
	}
	visitor, err := s.observingVisitor(ctx, st.Cluster.SSH)
	if err != nil {
		return nil, err
	}
	for _, n := range allNodes(st) {
		if n.ControlPlane || st.Roster[n.Address].ControlPlane {
			hosts = append(hosts, etcdHost{Node: n})
		}
	}
	s.setLive("asking the control planes")
	defer s.setLive("")
	var asking sync.WaitGroup
	for i := range hosts {
		h := &hosts[i]
		asking.Go(func() {
			h.err = visitor.Visit(ctx, h.Node, func(agent *agentclient.Client) (err error) {
				report := agent.Report()
				if report.Occupant != "" || report.Address != "" && report.Address != h.Address {
					return errors.New("the machine is in other use; see `ckecli status`")
				}
				if h.folders, err = agent.EtcdFolders(ctx, st.Bootstrap.Volume); err == nil {
					h.report, h.old = report, st.HoldsOldEtcd(h.Address, report.Restore.Cleared)
				}
				return err
			})
		})
	}
	asking.Wait()
	return hosts, ctx.Err()
}

type etcdReport struct {
	Quorum bool               `json:"quorum"`
	Nodes  []etcdMemberReport `json:"nodes"`
}

type etcdMemberReport struct {
	Name    string `json:"name"`
	Address string `json:"address"`
	State   string `json:"state"`
	Error   string `json:"error,omitempty"`
	Newest  bool   `json:"newest"`
	// Data is the folder in use.
	Data *etcdFolderReport  `json:"data,omitempty"`
	Kept []etcdFolderReport `json:"kept,omitempty"`
}

type etcdFolderReport struct {
	Path string `json:"path"`
	Kept string `json:"kept,omitempty"`
	// MemberID is in hex, as etcd logs it.
	MemberID     string `json:"member_id"`
	Term         uint64 `json:"term"`
	Index        uint64 `json:"index"`
	DatabaseSize int64  `json:"database_size"`
	Error        string `json:"error,omitempty"`
}

func (a *app) etcdStatus() *cobra.Command {
	c := &cobra.Command{Use: "status", Short: "Show each member and how new its data is, with or without a quorum", Args: arguments(0, 0)}
	format := outputFlag(c, "print a table (the default) or JSON", "table", "json")
	c.RunE = a.onStore(func(ctx context.Context, s *session, _ []string) error {
		st, err := s.readCluster(ctx)
		if err != nil {
			return err
		}
		hosts, err := s.surveyEtcd(ctx, st)
		if err != nil {
			return err
		}
		var members []slipway.EtcdMember
		if hosts.haveQuorum() {
			// If this fails, only the members' roles are missing.
			_ = s.withEtcd(ctx, func(client *etcdclient.Client) error {
				members = client.Observe(ctx).Members
				return nil
			})
		}
		report := hosts.describe(members)
		if format.value == "json" {
			return writeJSON(a.stdout, report, "  ")
		}
		return report.page().writeTo(a.stdout)
	})
	return c
}

func (hs etcdHosts) describe(members []slipway.EtcdMember) etcdReport {
	report, newest := etcdReport{Quorum: hs.haveQuorum()}, hs.newest()
	for _, h := range hs {
		node := etcdMemberReport{Name: h.Name(), Address: h.Address, State: h.state(members)}
		_, node.Newest = newest.find(h.Address)
		if h.err != nil {
			node.Error = h.err.Error()
		}
		for _, f := range h.folders {
			folder := etcdFolderReport{
				Path: f.Path, Kept: f.Kept, MemberID: strconv.FormatUint(f.MemberID, 16), Term: f.Term, Index: f.Index, DatabaseSize: f.DatabaseSize, Error: f.Problem,
			}
			if f.Kept == "" {
				node.Data = &folder
			} else {
				node.Kept = append(node.Kept, folder)
			}
		}
		report.Nodes = append(report.Nodes, node)
	}
	return report
}

func (h etcdHost) state(members []slipway.EtcdMember) string {
	if h.report == nil {
		return "unknown"
	}
	var member slipway.EtcdMember
	if i := slices.IndexFunc(members, func(m slipway.EtcdMember) bool { return m.Address == h.Address }); i >= 0 {
		member = members[i]
	}
	switch have, installed := h.report.Services[service.Etcd]; {
	case !installed:
		return "absent"
	case h.old:
		return "replaced"
	case have.State != service.Running:
		return string(have.State)
	case member.Learner:
		return "learner"
	case !have.Healthy:
		return "unready"
	case member.Leader:
		return "leader"
	}
	return "serving"
}

func (f *etcdFolderReport) cells(note string) []string {
	switch {
	case f == nil:
		return []string{"-", "-", "-", "-", note}
	case f.Error != "":
		return []string{"-", "-", "-", "-", f.Error}
	}
	return []string{f.MemberID, fmt.Sprint(f.Term), fmt.Sprint(f.Index), byteSize(f.DatabaseSize), note}
}

func (r etcdReport) page() *page {
	members := [][]string{{"NODE", "STATE", "MEMBER", "TERM", "INDEX", "DATABASE", "NOTE"}}
	kept := [][]string{{"NODE", "KEPT", "MEMBER", "TERM", "INDEX", "DATABASE", "FOLDER"}}
	var newest string
	for _, n := range r.Nodes {
		note := n.Error
		if n.Newest && !r.Quorum {
			note, newest = "newest data", cmp.Or(newest, n.Name)
		} else if n.Data == nil {
			note = cmp.Or(note, "no data")
		}
		members = append(members, append([]string{n.Name, n.State}, n.Data.cells(note)...))
		for _, f := range n.Kept {
			kept = append(kept, append([]string{n.Name, f.Kept}, f.cells(f.Path)...))
		}
	}
	p := &page{}
	p.table(members)
	if len(kept) > 1 {
		p.blank()
		p.linef(0, "Data from before a restore, which stays until you delete its folder:")
		p.table(kept)
	}
	p.blank()
	switch {
	case r.Quorum:
		p.linef(0, "etcd has a quorum.")
	case newest != "":
		p.linef(0, "No quorum answers. Bring members back, which loses nothing, or run `ckecli etcd recover --from %s`.", newest)
	default:
		p.linef(0, "No quorum answers, and no member's data can be read. Bring members back, or run `ckecli etcd restore FILE`.")
	}
	return p
}
