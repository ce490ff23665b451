package state

import (
	"fmt"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/service"
)

// CredentialFolder begins the key of every Credential. They may be older than a cluster, and outlive its reset.
const CredentialFolder = "credentials/"

// Credential is the operator's login to a registry, a proxy or a bucket.
type Credential struct {
	Username string `json:"username"`
	// ChangedAt tells one password from the next, and gives nothing of either away.
	ChangedAt time.Time `json:"changed_at"`
	// Sealed is a service.Login that only the authority can read.
	Sealed []byte `json:"sealed"`
}

// PutCredential stores a credential.
func PutCredential(name string, c Credential) Change { return put(CredentialFolder+name, c) }

// Pulls is the part of a generation that containerd reads only when it starts.
type Pulls struct {
	Proxy *slipway.HTTPProxy `json:"proxy,omitempty"`
	// Logins maps a registry's server to the name of its credential.
	Logins map[string]string `json:"logins,omitempty"`
	// ChangedAt is that of each credential in use, so that a new password is a new generation.
	ChangedAt map[string]time.Time `json:"changed_at,omitempty"`
}

// WantedPulls is what the cluster file and the credentials ask for now.
func (s *State) WantedPulls() Pulls {
	pulls := Pulls{Proxy: s.Cluster.HTTPProxy}
	if logins := s.Cluster.RegistryCredentials(); len(logins) > 0 {
		pulls.Logins = logins
	}
	for _, name := range s.Cluster.PullCredentials() {
		if pulls.ChangedAt == nil {
			pulls.ChangedAt = map[string]time.Time{}
		}
		pulls.ChangedAt[name] = s.Credentials[name].ChangedAt
	}
	return pulls
}

// CheckCredentials fails if the cluster names a credential that is not stored.
func (s *State) CheckCredentials(c *slipway.Cluster) error {
	for _, name := range c.Credentials() {
		if _, stored := s.Credentials[name]; !stored {
			return MissingCredential(name)
		}
	}
	return nil
}

// NodeOnCredential names a node that an unfinished rollout has yet to take off a credential, or is empty.
// Without the credential, that node could neither go back nor have its files mended.
func (s *State) NodeOnCredential(name string, status slipway.ClusterStatus) string {
	uses := func(component service.Name, generation int64) bool {
		_, used := s.Settings[generation].Pulls.ChangedAt[name]
		return used && component == service.Containerd
	}
	// Only a living leader has a status. Attempts outlast an apply that was halted or cut off.
	for slot, attempt := range s.Attempts {
		if uses(slot.Service, attempt.Fallback) {
			return slot.Address
		}
	}
	if status.Converged && status.ObservedGeneration == s.Generation {
		return ""
	}
	for _, n := range status.Nodes {
		for _, installed := range n.Services {
			if uses(service.Name(installed.Name), installed.CurrentGeneration) {
				return n.Name
			}
		}
	}
	return ""
}

// MissingCredential says how to store one.
func MissingCredential(name string) error {
	return fmt.Errorf("the credential %s is not stored; run `ckecli credential set %[1]s --username USER`", name)
}
