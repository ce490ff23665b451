// Package rivers is the node-local TCP proxy to the API servers or to etcd.
//
// New connections go to an upstream that answers /readyz, or to any upstream
// when none does. A new configuration drops no connection, and no connection is
// cut unless another upstream is ready to take its place.
package rivers

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"
)

const defaultCheckInterval = 2 * time.Second

// Config is the content of the file given to "cke-node rivers --config".
type Config struct {
	// Upstreams lists host:port pairs.
	Upstreams []string `json:"upstreams"`
	// CheckIntervalSeconds is the time between readiness checks. Zero means 2.
	CheckIntervalSeconds int `json:"check_interval_seconds,omitempty"`
	// CheckPort is where /readyz is served, if not on the upstream's own port.
	CheckPort uint16 `json:"check_port,omitempty"`
	// CAFile verifies the upstreams. Without it, a check is only a TCP connect.
	CAFile string `json:"ca_file,omitempty"`
	// CertFile and KeyFile are the client certificate for checks, if one is needed.
	CertFile string `json:"cert_file,omitempty"`
	KeyFile  string `json:"key_file,omitempty"`
}

// Validate reports every problem in c.
func (c Config) Validate() error {
	var errs []error
	if len(c.Upstreams) == 0 {
		errs = append(errs, errors.New("upstreams: list at least one host:port"))
	}
	for i, address := range c.Upstreams {
		host, port, _ := net.SplitHostPort(address)
		if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 || host == "" {
			errs = append(errs, fmt.Errorf("upstreams[%d]: %q is not host:port", i, address))
		}
	}
	if c.CheckIntervalSeconds < 0 || c.CheckIntervalSeconds > 86400 {
		errs = append(errs, errors.New("check_interval_seconds: must be between 0 and 86400"))
	}
	if (c.CertFile == "") != (c.KeyFile == "") {
		errs = append(errs, errors.New("cert_file and key_file: give both or neither"))
	}
	if c.CertFile != "" && c.CAFile == "" {
		errs = append(errs, errors.New("ca_file: needed with cert_file"))
	}
	return errors.Join(errs...)
}
