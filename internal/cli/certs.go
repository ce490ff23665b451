package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/pki"
	"github.com/slipway-k8s/slipway/internal/state"
)

// certificateList is what `ckecli certs -o json` prints.
type certificateList struct {
	Authorities  []listedAuthority   `json:"authorities"`
	Certificates []listedCertificate `json:"certificates"`
	// Unknown names the nodes that could not be asked.
	Unknown []string `json:"unknown_nodes"`
}

// listedAuthority is the certificate that a CA signs with.
type listedAuthority struct {
	Name    string    `json:"name"`
	KeyID   string    `json:"key_id"`
	Expires time.Time `json:"expires,omitzero"`
}

type listedCertificate struct {
	Node    string `json:"node"`
	Service string `json:"service"`
	slipway.CertificateStatus
}

func (a *app) certs() *cobra.Command {
	c := &cobra.Command{
		Use: "certs [NODE...]", Short: "List the CAs and the nodes' certificates, and when they are renewed and expire",
		Example: "  ckecli certs\n  ckecli certs cp1 -o json",
	}
	format := outputFlag(c, "table (the default) or json", "table", "json")
	c.RunE = a.onStore(func(ctx context.Context, s *session, args []string) error {
		st, err := s.readCluster(ctx)
		if err != nil {
			return err
		}
		only := map[string]bool{}
		for _, arg := range args {
			n, found := st.Cluster.FindNode(arg)
			if !found {
				return fmt.Errorf("the cluster has no node %q; `ckecli status -o table` lists them", arg)
			}
			only[n.Address] = true
		}
		status, _, err := s.clusterStatus(ctx)
		if err != nil {
			return err
		}
		list := listCertificates(st.Trust, slices.DeleteFunc(status.Nodes, func(n slipway.NodeStatus) bool { return len(only) > 0 && !only[n.Address] }))
		for _, name := range list.Unknown {
			s.line(markWarning, "%s does not answer, so its certificates are not listed", name)
		}
		if format.value == "json" {
			return writeJSON(a.stdout, list, "  ")
		}
		return list.render(time.Now()).writeTo(a.stdout)
	})
	return c
}

func listCertificates(trust state.Trust, nodes []slipway.NodeStatus) certificateList {
	list := certificateList{Authorities: []listedAuthority{}, Certificates: []listedCertificate{}, Unknown: []string{}}
	for _, name := range slices.Sorted(maps.Keys(trust.CAs)) {
		ca := listedAuthority{Name: string(name), KeyID: trust.CAs[name].KeyID}
		if certificate := pki.SigningCertificate(trust.CAs[name]); certificate != nil {
			ca.Expires = certificate.NotAfter
		}
		list.Authorities = append(list.Authorities, ca)
	}
	for _, n := range nodes {
		if !n.SSHConnected {
			list.Unknown = append(list.Unknown, n.Name)
		}
		for _, s := range n.Services {
			for _, c := range s.Certificates {
				list.Certificates = append(list.Certificates, listedCertificate{n.Name, s.Name, c})
			}
		}
	}
	return list
}

func (list certificateList) render(now time.Time) *page {
	stamp := func(at time.Time) string {
		if at.IsZero() {
			return "-"
		}
		return at.UTC().Format(time.RFC3339)
	}
	p := &page{}
	if len(list.Authorities) == 0 {
		p.linef(0, "There are no CAs yet; `ckecli apply` makes them.")
	} else {
		rows := [][]string{{"CA", "EXPIRES", "KEY ID"}}
		for _, ca := range list.Authorities {
			rows = append(rows, []string{ca.Name, stamp(ca.Expires), ca.KeyID})
		}
		p.table(rows)
	}
	if len(list.Certificates) > 0 {
		rows := [][]string{{"NODE", "CERTIFICATE", "CA", "EXPIRES", "RENEWAL"}}
		for _, c := range list.Certificates {
			rows = append(rows, []string{c.Node, c.Path, cmp.Or(c.CA, "-"), stamp(c.Expires), renewal(c.CertificateStatus, now)})
		}
		p.blank()
		p.table(rows)
	}
	return p
}

func renewal(c slipway.CertificateStatus, now time.Time) string {
	switch {
	case c.Problem != "":
		return "due: " + c.Problem
	case c.Expires.Before(now):
		return "due: it has expired"
	case c.RenewAt.IsZero():
		return "none: it ends with its CA"
	case c.RenewAt.Before(now):
		return "due"
	}
	return distance(c.RenewAt, now)
}

// certificateOutlook says when the cluster next needs a controller.
func certificateOutlook(status *slipway.ClusterStatus, now time.Time) string {
	due, end := status.CertificatesDue, moment(status.CertificatesExpire, now)
	switch {
	case status.CertificatesExpire.Before(now):
		return fmt.Sprintf("A controller is needed now: the first certificate expired %s.", end)
	case due.IsZero():
		return fmt.Sprintf("The first certificate expires with its CA %s.", end)
	case due.Before(now):
		return fmt.Sprintf("A controller is needed now, to renew certificates; the first expires %s.", end)
	}
	return fmt.Sprintf("A controller is next needed %s, to renew certificates; the first expires %s.", moment(due, now), end)
}

// moment completes a sentence with a time, as exactly as its distance calls for.
func moment(at, now time.Time) string {
	if at.Sub(now).Abs() < 48*time.Hour {
		return fmt.Sprintf("at %s UTC (%s)", at.UTC().Format(time.DateTime), distance(at, now))
	}
	return fmt.Sprintf("on %s (%s)", at.UTC().Format(time.DateOnly), distance(at, now))
}

func distance(at, now time.Time) string {
	var span string
	switch d := at.Sub(now).Abs(); {
	case d < 2*time.Minute:
		span = count(int(d.Seconds()), "second")
	case d < 2*time.Hour:
		span = count(int(d.Minutes()), "minute")
	case d < 48*time.Hour:
		span = count(int(d.Hours()), "hour")
	default:
		span = count(int(d.Hours()/24), "day")
	}
	if at.Before(now) {
		return span + " ago"
	}
	return "in " + span
}
