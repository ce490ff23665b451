package supply

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
)

const vaultVersion, minIOVersion = "2.0.1", "2025.01.20.14.49.07"

// ErrNoServer means that there is no such server to test against, and no way to get one.
var ErrNoServer = errors.New("neither it nor micromamba, which would fetch it, is installed")

// Vault returns the path of a Vault to test against.
func Vault(ctx context.Context) (string, error) { return server(ctx, "vault", "vault", vaultVersion) }

// MinIO returns the path of an S3 server to test against.
func MinIO(ctx context.Context) (string, error) {
	return server(ctx, "minio", "minio-server", minIOVersion)
}

// Kubeadm returns the path of a kubeadm to measure against.
func Kubeadm(ctx context.Context, version string) (string, error) {
	path, err := server(ctx, "kubeadm", "kubernetes-node", version)
	if err != nil {
		return "", err
	}
	return exec.LookPath(path)
}

// server returns conda-forge's program, kept beside the artifacts, or else the one in $PATH.
func server(ctx context.Context, program, condaPackage, version string) (string, error) {
	artifacts, err := DefaultDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(filepath.Dir(artifacts), program, version, runtime.GOARCH)
	path := filepath.Join(dir, program)
	switch _, err := os.Stat(path); {
	case err == nil:
		return path, nil
	case installed("micromamba"):
	case installed(program):
		return program, nil
	default:
		return "", ErrNoServer
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	scratch, err := os.MkdirTemp(dir, "fetch-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	prefix := filepath.Join(scratch, "env")
	if _, err := run(ctx, "", nil, "micromamba", condaCreatePackages(prefix, "--always-copy", condaPackage+"=="+version)...); err != nil {
		return "", fmt.Errorf("supply %s %s: %w", program, version, err)
	}
	return path, os.Rename(filepath.Join(prefix, "bin", program), path)
}
