package dashboard

import (
	"cmp"
	"maps"
	"slices"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/service"
)

// connectOperation is the difference that stands for a node which does not answer.
const connectOperation = "node-connect"

// column is a service, with a title that is narrow enough for the grid.
type column struct {
	Name  service.Name `json:"name"`
	Title string       `json:"title"`
}

// knownColumns has the services of all nodes first, so that the workers' rows have no gaps.
var knownColumns = []column{
	{service.Kubelet, "kubelet"}, {service.Containerd, "runtime"}, {service.Images, "images"}, {service.Rivers, "rivers"},
	{service.Proxy, "proxy"}, {service.PodNetwork, "network"}, {service.NodeDNS, "dns"},
	{service.Etcd, "etcd"}, {service.EtcdRivers, "etcd rivers"}, {service.APIServer, "api server"},
	{service.ControllerManager, "controller manager"}, {service.Scheduler, "scheduler"},
}

var controlPlaneServices = []service.Name{service.Etcd, service.EtcdRivers, service.APIServer, service.ControllerManager, service.Scheduler}

// cell is the state of one service on one node, as a letter, since a fleet has 60,000.
type cell byte

const (
	cellAbsent    cell = '-'
	cellUnknown   cell = '?'
	cellHealthy   cell = 'h'
	cellDeferred  cell = 'd'
	cellPending   cell = 'p'
	cellChanging  cell = 'c'
	cellFailed    cell = 'f'
	cellStopped   cell = 's'
	cellUnhealthy cell = 'u'
)

var cellBadges = map[cell]badge{
	cellAbsent: {toneIdle, "Not on this node"}, cellUnknown: {toneUnknown, "Unknown"}, cellHealthy: {toneOK, "Healthy"},
	cellDeferred: {toneOK, "Healthy, change deferred"}, cellPending: {toneIdle, "Change pending"}, cellChanging: {toneBusy, "Changing"},
	cellFailed: {toneWarn, "Change failed"}, cellStopped: {toneBad, "Not running"}, cellUnhealthy: {toneBad, "Unhealthy"},
}

func (c cell) MarshalText() ([]byte, error) { return []byte{byte(c)}, nil }

type grid struct {
	Columns []column       `json:"columns,omitempty"`
	Legend  map[cell]badge `json:"legend,omitempty"`
	// Rows are in the order of the cluster file.
	Rows []nodeRow `json:"rows,omitempty"`
}

type nodeRow struct {
	badge
	Name         string `json:"name"`
	Address      string `json:"address"`
	ControlPlane bool   `json:"controlPlane,omitempty"`
	Note         string `json:"note,omitempty"`
	Version      string `json:"version,omitempty"`
	// Cells has a cell for each column.
	Cells string `json:"cells,omitempty"`
}

func (f *facts) grid() grid {
	g := grid{Columns: f.columns(), Legend: cellBadges, Rows: make([]nodeRow, len(f.status.Nodes))}
	cells := make([]byte, len(g.Columns))
	for i := range f.status.Nodes {
		n := &f.status.Nodes[i]
		for j, c := range g.Columns {
			cells[j] = byte(f.cell(n, string(c.Name)))
		}
		g.Rows[i] = f.row(n)
		g.Rows[i].Cells = string(cells)
	}
	return g
}

// columns lists the services that some node has, or is to get.
func (f *facts) columns() (columns []column) {
	present := map[service.Name]bool{}
	for _, n := range f.status.Nodes {
		for i := range n.Services {
			present[service.Name(n.Services[i].Name)] = true
		}
		for _, d := range f.work[n.Address] {
			present[service.Name(d.Service)] = true
		}
	}
	delete(present, "")
	for _, c := range knownColumns {
		if present[c.Name] {
			columns = append(columns, c)
			delete(present, c.Name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(present)) {
		columns = append(columns, column{name, string(name)})
	}
	return columns
}

func serviceOn(n *slipway.NodeStatus, name string) *slipway.ServiceStatus {
	for i := range n.Services {
		if n.Services[i].Name == name {
			return &n.Services[i]
		}
	}
	return nil
}

// mostUrgent returns the first in urgency of a node's differences that match, or nil.
func (f *facts) mostUrgent(n *slipway.NodeStatus, matches func(*slipway.Difference) bool) (first *slipway.Difference) {
	for _, d := range f.work[n.Address] {
		if matches(d) && (first == nil || stateRank(d.State) < stateRank(first.State)) {
			first = d
		}
	}
	return first
}

func (f *facts) cell(n *slipway.NodeStatus, name string) cell {
	var work slipway.DifferenceState
	if d := f.mostUrgent(n, func(d *slipway.Difference) bool { return d.Service == name }); d != nil {
		work = d.State
	}
	switch s := serviceOn(n, name); {
	case n.Unknown != "" && (n.ControlPlane || !slices.Contains(controlPlaneServices, service.Name(name))):
		return cellUnknown
	case s == nil && work == "":
		return cellAbsent
	case work == slipway.DifferenceRunning:
		return cellChanging
	case s != nil && !s.Running:
		return cellStopped
	case s != nil && !s.Healthy:
		return cellUnhealthy
	case work == slipway.DifferenceFailed || work == slipway.DifferenceRetrying:
		return cellFailed
	case work == "":
		return cellHealthy
	case work == slipway.DifferenceDeferred && s != nil:
		return cellDeferred
	}
	return cellPending
}

func (f *facts) row(n *slipway.NodeStatus) nodeRow {
	row := nodeRow{Name: n.Name, Address: n.Address, ControlPlane: n.ControlPlane}
	if kubelet := serviceOn(n, string(service.Kubelet)); kubelet != nil {
		row.Version = kubelet.Version
	}
	state, note := f.nodeState(n)
	row.badge, row.Note = state, shown(note)
	return row
}

// The states of a node that only repeat the plan's.
var (
	nodeFailing  = badge{toneBad, "Failing"}
	nodeRetrying = badge{toneWarn, "Retrying"}
)

// nodeState gives the most pressing thing that can be said of a node.
func (f *facts) nodeState(n *slipway.NodeStatus) (state badge, note string) {
	var next slipway.Difference
	if d := f.mostUrgent(n, func(d *slipway.Difference) bool { return d.State != slipway.DifferenceDeferred }); d != nil {
		next = *d
	}
	failed := next.State == slipway.DifferenceFailed
	switch sick := f.sickness(n); {
	case !f.observed:
		return badge{toneUnknown, "Unknown"}, ""
	case n.State != "" && n.State != slipway.Managed && !failed:
		return badge{toneIdle, string(n.State)}, joined("; ", n.Unknown, sick)
	case n.Unknown != "" && next.Operation == connectOperation && !failed:
		return badge{toneUnknown, "Connecting"}, n.Unknown
	case n.Unknown != "":
		return badge{toneBad, "Unreachable"}, joined("; ", f.queued(n), n.Unknown)
	case failed:
		return nodeFailing, next.Summary + ": " + next.Error
	case n.Leaving:
		return badge{toneBusy, "Leaving"}, next.Summary
	case !n.Registered && joins(n):
		return badge{toneBusy, "Joining"}, next.Summary
	case sick != "":
		return badge{toneBad, "Unhealthy"}, sick
	case f.status.Kubernetes.Unknown != "":
		return badge{toneUnknown, "Unknown"}, "Kubernetes' API does not answer"
	case !n.Registered:
		return badge{toneBad, "Not registered"}, "it has no Node object"
	case !n.Ready:
		return badge{toneBad, "Not Ready"}, next.Summary
	case next.State == slipway.DifferenceRetrying:
		return nodeRetrying, next.Summary + ": " + next.Error
	case next.State == slipway.DifferenceRunning:
		return badge{toneBusy, "Changing"}, next.Summary
	}
	return badge{toneOK, "Ready"}, f.queued(n)
}

func (f *facts) queued(n *slipway.NodeStatus) string {
	if d := f.mostUrgent(n, func(d *slipway.Difference) bool { return d.Queue != "" }); d != nil {
		return "in the " + d.Queue + " queue"
	}
	return ""
}

// joins reports whether the node's kubelet has yet to work for the first time.
func joins(n *slipway.NodeStatus) bool {
	kubelet := serviceOn(n, string(service.Kubelet))
	return kubelet == nil || kubelet.CurrentGeneration == 0
}

// sickness describes the services that are down, but for those that are being restarted on purpose.
func (f *facts) sickness(n *slipway.NodeStatus) (text string) {
	for i := range n.Services {
		s := &n.Services[i]
		switch {
		case s.Running && s.Healthy:
		case s.TargetGeneration != 0 && f.cell(n, s.Name) == cellChanging:
		case !s.Running:
			text = joined("; ", text, s.Name+" is not running")
		default:
			text = joined("; ", text, s.Name+": "+cmp.Or(s.Message, "not healthy"))
		}
	}
	return text
}
