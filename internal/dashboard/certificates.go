package dashboard

import (
	"maps"
	"slices"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/pki"
)

const (
	// endingSoon is the notice for what no controller renews: a CA, and a certificate that ends with it.
	endingSoon = 90 * 24 * time.Hour
	// renewalGrace is what a controller may take over a renewal before that counts as overdue.
	renewalGrace = time.Hour
)

type certificates struct {
	// Rows are the CAs, and one for all the nodes' certificates.
	Rows []certificate `json:"rows,omitempty"`
	// First is the worst of them, or else the first to expire.
	First certificate `json:"-"`
}

func (f *facts) certificates() (list certificates) {
	if row, found := f.nodeCertificates(); found {
		list.Rows = append(list.Rows, row)
	}
	for _, name := range slices.Sorted(maps.Keys(f.state.Trust.CAs)) {
		row := certificate{badge: badge{toneBad, "Unreadable"}, Name: string(name) + " CA"}
		if ca := pki.SigningCertificate(f.state.Trust.CAs[name]); ca != nil {
			row.badge, row.Expires = f.certificateState(slipway.CertificateStatus{Expires: ca.NotAfter}), ca.NotAfter
		}
		list.Rows = append(list.Rows, row)
	}
	if len(list.Rows) > 0 {
		list.First = slices.MinFunc(list.Rows, byConcern)
	}
	return list
}

// nodeCertificates lets the one that is of most concern stand for all.
func (f *facts) nodeCertificates() (first certificate, found bool) {
	var total int
	var where string
	for _, n := range f.status.Nodes {
		for i := range n.Services {
			for _, c := range n.Services[i].Certificates {
				row := certificate{badge: f.certificateState(c), Expires: c.Expires, onNodes: true}
				if total++; total == 1 || byConcern(row, first) < 0 {
					first, where = row, n.Services[i].Name+" on "+n.Name
				}
			}
		}
	}
	first.Name, first.Note, first.RenewAt = count(total, "certificate", "certificates")+" on nodes", "first: "+where, f.status.CertificatesDue
	return first, total > 0
}

func byConcern(a, b certificate) int {
	if a.Tone != b.Tone {
		return byUrgency(a.Tone, b.Tone)
	}
	return a.Expires.Compare(b.Expires)
}

func (f *facts) certificateState(c slipway.CertificateStatus) badge {
	switch {
	case c.Problem != "":
		return badge{toneBad, "Unreadable"}
	case c.Expires.Before(f.now):
		return badge{toneBad, "Expired"}
	case c.RenewAt.IsZero() && c.Expires.Sub(f.now) < endingSoon:
		return badge{toneWarn, "Ends soon"}
	case !c.RenewAt.IsZero() && f.now.Sub(c.RenewAt) > renewalGrace:
		return badge{toneWarn, "Overdue"}
	}
	return badge{toneOK, "Valid"}
}
