package cli

import (
	"errors"

	"github.com/slipway-k8s/slipway"
)

func markOf(f slipway.UpgradeFinding) mark {
	if f.Kind == slipway.FindingRejected {
		return markFailed
	}
	return markWarning
}

func (p *page) upgradeFindings(findings []slipway.UpgradeFinding) {
	if len(findings) == 0 {
		return
	}
	p.linef(0, "Before the upgrade:")
	for _, f := range findings {
		p.linef(2, "%s %s", markOf(f).symbol, f.Message)
	}
	p.blank()
}

// reviewUpgrade shows the findings. It refuses an upgrade that no leader would begin, and reports whether one that it would does harm.
func (s *session) reviewUpgrade(findings []slipway.UpgradeFinding) (harmful bool, err error) {
	for _, f := range findings {
		s.line(markOf(f), "%s", f.Message)
		switch f.Kind {
		case slipway.FindingRejected:
			err = errors.New("the new versions would not start with these settings, so nothing was changed; correct the file and try again")
		case slipway.FindingRemovedAPI:
			harmful = true
		}
	}
	return harmful, err
}
