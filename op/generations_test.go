package op_test

import (
	"fmt"
	"testing"
)

func TestOldGenerationsGoOnceNoNodeNeedsThem(t *testing.T) {
	d := converged(t, "nodes: [{address: 192.0.2.1, user: ops, control_plane: true}]")
	for i := range 105 {
		d.edit(fmt.Sprintf("options: {kube-scheduler: {extra_env: {SECRET: '%d'}}}", i))
		d.converge()
	}
	_, first := d.state.Settings[1]
	_, second := d.state.Settings[2]
	if len(d.state.Settings) != 101 || !first || second {
		t.Errorf("want the newest 100 and generation 1, which the other services still run; got %d, with 1: %t, with 2: %t", len(d.state.Settings), first, second)
	}
}
