package pki

import (
	"testing"
	"time"

	"github.com/slipway-k8s/slipway/internal/service"
)

func TestKeysMadeAfterAResetOutliveTheController(t *testing.T) {
	ctx, s, key := t.Context(), openStore(t), newKeyPath(t)
	running := must(Open(ctx, s, key)).For(must(s.Campaign(ctx, "test", time.Hour)))
	check(t, s.ForgetCluster(ctx))
	check(t, running.Create(ctx))
	_, err := must(Open(ctx, s, key)).Secret(ctx, service.EncryptionConfig)
	check(t, err)
}
