package parts

import (
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
)

// TokenSigner is for a service that keeps tokens in memory for up to an hour. No program reads the file: its
// change restarts the service, which then asks for tokens from the new key.
func TokenSigner(trust state.Trust) []service.File {
	signer := trust.TokenSigner()
	if signer == "" {
		return nil
	}
	return []service.File{{Path: PKI + "/service-account.id", Mode: 0o644, Content: signer + "\n", Current: true}}
}
