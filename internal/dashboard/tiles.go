package dashboard

import (
	"cmp"
	"slices"
	"time"
)

// tile is one figure in the row below the verdict.
type tile struct {
	Title string `json:"title"`
	Tone  tone   `json:"tone"`
	Value string `json:"value,omitempty"`
	// At, if set, stands in for Value, as its distance from now.
	At      time.Time `json:"at,omitzero"`
	Note    string    `json:"note"`
	Section section   `json:"section,omitempty"`
}

func (f *facts) tiles(v *view) []tile {
	tiles := []tile{f.nodesTile(v.Grid.Rows), etcdTile(v.Etcd), f.planTile(v.Plan), queuesTile(v.Reboots, v.Repairs), certificatesTile(v.Certificates), f.backupTile()}
	if !f.observed {
		for i := range tiles {
			if t := &tiles[i]; t.Section != sectionReboots {
				*t = tile{Title: t.Title, Tone: toneUnknown, Value: "Unknown", Note: "not observed", Section: t.Section}
			}
		}
	}
	return tiles
}

func (f *facts) nodesTile(rows []nodeRow) tile {
	t := tile{Title: "Nodes", Tone: toneOK, Value: fraction(f.status.Kubernetes.ReadyNodes, len(f.state.Cluster.Nodes)), Note: "Ready", Section: sectionNodes}
	troubled := 0
	for _, row := range rows {
		if row.Tone != toneIdle && byUrgency(row.Tone, t.Tone) < 0 {
			t.Tone = row.Tone
		}
		if row.Tone == toneBad || row.Tone == toneWarn {
			troubled++
		}
	}
	switch current := f.status.CurrentVersion; {
	case f.status.Kubernetes.Unknown != "":
		t.Value, t.Note = "Unknown", "the API does not answer"
	case troubled > 0:
		t.Note = "Ready; " + number(troubled) + " in trouble"
	case current != nil && f.status.TargetVersion == nil:
		t.Note = "Ready, on " + current.Version
	}
	return t
}

func etcdTile(e etcdView) tile {
	t := tile{Title: "etcd", Tone: e.Tone, Value: fraction(e.InSync, e.Voters), Note: "members in sync", Section: sectionEtcd}
	if e.Tone != toneOK && e.Tone != toneWarn {
		t.Value, t.Note = e.Label, e.Message
	}
	return t
}

func (f *facts) planTile(p planView) tile {
	t := tile{Title: "Plan", Tone: toneOK, Value: "Converged", Note: "nothing to do", Section: sectionPlan}
	if p.Behind {
		t.Tone, t.Value, t.Note = toneBusy, "Unknown", "a change is being read"
	}
	if len(p.Counts) > 0 {
		t.Note = number(p.Counts[0].Count) + " " + lower(p.Counts[0].Label)
	}
	if len(p.Counts) > 0 && !f.status.Converged {
		t.Tone, t.Value = p.Counts[0].Tone, number(len(f.status.Plan))+" to do"
	}
	if f.state.Paused {
		t.Tone, t.Value = toneWarn, "Paused"
	}
	return t
}

func queuesTile(reboots, repairs queueView) tile {
	t := tile{Title: "Queues", Tone: toneOK, Value: "Idle", Note: "no reboot or repair", Section: sectionReboots}
	if open := reboots.Open + repairs.Open; open > 0 {
		t.Tone, t.Value = toneBusy, number(open)+" open"
		t.Note = count(reboots.Open, "reboot", "reboots") + ", " + count(repairs.Open, "repair", "repairs")
	}
	if failed := slices.Concat(reboots.Failed, repairs.Failed); len(failed) > 0 {
		t.Tone, t.Value, t.Note = toneBad, number(len(failed))+" failed", some(failed)
	} else if reboots.Disabled && reboots.Open > 0 || repairs.Disabled && repairs.Open > 0 {
		t.Tone = toneWarn
	}
	return t
}

func certificatesTile(list certificates) tile {
	t := tile{Title: "Certificates", Tone: cmp.Or(list.First.Tone, toneIdle), At: list.First.Expires, Note: "the first expires", Section: sectionCertificates}
	switch {
	case len(list.Rows) == 0:
		t.Value, t.Note = "None", "not made yet"
	case t.Tone == toneBad:
		t.At, t.Value, t.Note = time.Time{}, list.First.Label, list.First.Name
	}
	return t
}

func (f *facts) backupTile() tile {
	t, b := tile{Title: "Last backup", Tone: toneIdle, Value: "None", Note: "none is scheduled"}, f.status.Backup
	if b == nil {
		return t
	}
	if b.Last != nil {
		t.Tone, t.Value, t.At = toneOK, "", b.Last.Time
	}
	switch {
	case b.Failures > 0:
		t.Tone, t.Note = toneBad, count(b.Failures, "failure", "failures")+" since"
	case !b.Scheduled:
		t.Tone = toneIdle
	case b.WaitsFor != "":
		t.Tone, t.Note = toneIdle, shown("the next waits for "+b.WaitsFor)
	default:
		t.Note = "on schedule"
	}
	return t
}
