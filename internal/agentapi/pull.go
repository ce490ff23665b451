package agentapi

import "github.com/slipway-k8s/slipway/internal/service"

// Pull has a node download one file of a mirror, and keep the programs in it that have their digests.
// It may hold passwords, which the node keeps only in memory.
type Pull struct {
	URL string `json:"url"`
	// Folder is where the programs are in a gzipped tar file. It is empty if the file is the program itself.
	Folder   string    `json:"folder,omitempty"`
	Programs []Program `json:"programs"`
	// CA holds PEM certificates to trust beside the host's own.
	CA    string        `json:"ca,omitempty"`
	Login service.Login `json:"login,omitzero"`

	Proxy      string        `json:"proxy,omitempty"`
	ProxyLogin service.Login `json:"proxy_login,omitzero"`
	// NoProxy is as the variable NO_PROXY.
	NoProxy string `json:"no_proxy,omitempty"`
}

// Program is one that is on its way to a node.
type Program struct {
	Name string `json:"name"`
	// Digest is the hex SHA-256 of the Size plain bytes.
	Digest string `json:"digest"`
	Size   int64  `json:"size"`
}
