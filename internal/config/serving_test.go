package config

import (
	"crypto/tls"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/slipway-k8s/slipway/internal/testkit"
)

func TestTheDaemonsSettings(t *testing.T) {
	path := write(t, `
serving:
  bind-address: "[::1]:8443"
  Bind-Network: tcp6
  cert-file: tls.crt
  key-file: /keys/tls.key
  client-ca-file: ca.crt
  named-certificates:
  - {names: ["*.Example.com."], cert-file: a.crt, key-file: a.key}
  min-tls-version: 1.2
  cipher-suites: [TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305]
  max-requests-in-flight: 0
  request-timeout: none
  header-timeout: 3s
  idle-timeout: 1m
  clientCAFile: ca.crt
authentication:
authorization: {disabled: true}
leader-election: {disable: false, lease-duration: 137s, renew-deadline: 107s, retry-period: 26s}
`)
	beside := func(name string) string { return filepath.Join(filepath.Dir(path), name) }
	got, err := Load(path, "/state")
	want := Config{
		StateDir: "/state", KeyFile: "/state/cke.key", Prefix: DefaultPrefix, Timeout: DefaultTimeout,
		Serving: Serving{
			BindAddress: "[::1]:8443", BindNetwork: "tcp6", KeyPair: KeyPair{beside("tls.crt"), "/keys/tls.key"}, ClientCAFile: beside("ca.crt"),
			NamedCertificates: []NamedCertificate{{[]string{"*.example.com"}, KeyPair{beside("a.crt"), beside("a.key")}}},
			MinTLSVersion:     tls.VersionTLS12, CipherSuites: []uint16{tls.TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256},
			MaxRequestsInFlight: NoLimit, RequestTimeout: NoLimit, HeaderTimeout: 3 * time.Second, IdleTimeout: time.Minute, AuthorizationDisabled: true,
		},
		Election: Election{137 * time.Second, 107 * time.Second, 26 * time.Second},
		Warnings: []string{path + `:16: unknown key "serving.clientCAFile" is ignored; did you mean client-ca-file?`},
	}
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Error(diff, err)
	}
}

func TestBadDaemonSettings(t *testing.T) {
	const pair = "cert-file: c, key-file: k"
	for text, want := range map[string]string{
		"\nserving: {bind-address: 8443}":                                                         "line 2: serving.bind-address: must be an address and a port",
		"serving: {bind-network: unix}":                                                           "tcp, tcp4 or tcp6",
		"serving: {cert-file: a}":                                                                 "go together",
		"serving: {cert-file: a, Cert-File: b}":                                                   "serving.cert-file: duplicate key",
		"serving: {named-certificates: [{names: [a]}]}":                                           "named-certificates[0] needs both",
		"serving: {named-certificates: [a.crt]}":                                                  "named-certificates[0]: must be a mapping",
		"serving: {named-certificates: [{names: a}]}":                                             "named-certificates[0].names: must be a list",
		"serving: {named-certificates: [{names: [a.*.b]}]}":                                       "must be a DNS name",
		"serving: {named-certificates: [{names: [192.0.2.1]}]}":                                   "is an address",
		"serving: {named-certificates: [&a {names: [a], " + pair + "}, *a]}":                      "entry 0 already has the name a",
		"serving: {min-tls-version: VersionTLS11}":                                                "not safe",
		"serving: {min-tls-version: newest}":                                                      "must be VersionTLS12 or",
		"serving: {cipher-suites: [TLS_RSA_WITH_RC4_128_SHA]}":                                    "known weaknesses",
		"serving: {cipher-suites: [TLS_AES_128_GCM_SHA256]}":                                      "belongs to TLS 1.3",
		"serving: {cipher-suites: [HIGH]}":                                                        "is not one of TLS_ECDHE_",
		"serving: {cipher-suites: [TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256]}":                       "none for the self-signed",
		"serving: {max-requests-in-flight: -2}":                                                   "positive whole number",
		"serving: {request-timeout: 60}":                                                          "positive duration",
		"serving: {header-timeout: 1ms}":                                                          "at least 1s",
		"authentication: false":                                                                   "its keys are disabled",
		"authorization: {disabled: maybe}":                                                        "true or false",
		"{serving: {client-ca-file: a}, authentication: {disabled: true}}":                        "would not be used",
		"leader-election: {disable: true}":                                                        "cannot be disabled",
		"leader-election: {namespace: kube-system}":                                               "means nothing here",
		"leader-election: {lease-duration: 1500ms}":                                               "whole seconds",
		"serving: {min-tls-version: 1.3, cipher-suites: [TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256]}": "rules out",
	} {
		_, err := Load(write(t, text), "/state")
		testkit.WantError(t, err, want)
	}
}

func TestElectionTimings(t *testing.T) {
	const s = time.Second
	for _, good := range []Election{{LeaseDuration: s}, {15 * s, 10 * s, 2 * s}, {60 * s, 60 * s, 48 * s}} {
		testkit.Must(t, good.Check())
	}
	testkit.WantError(t, Election{60 * s, 107 * s, 0}.Check(), "at most the lease (1m0s")
	testkit.WantError(t, Election{60 * s, 0, 59 * s}.Check(), "four fifths")
}
