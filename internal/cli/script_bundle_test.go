package cli

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/slipway-k8s/slipway/internal/artifact"
	"github.com/slipway-k8s/slipway/internal/bundle"
	"github.com/slipway-k8s/slipway/internal/release"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

func programsFor(ts *testscript.TestScript, arch string, versions []string) (programs []release.Program) {
	for _, asked := range versions {
		if asked == release.NodeAgent {
			programs = append(programs, artifact.AgentProgram(arch))
			continue
		}
		v, err := release.For(asked)
		ts.Check(err)
		more, err := bundle.Programs([]release.Versions{v}, []string{arch})
		ts.Check(err)
		programs = append(programs, more...)
	}
	return programs
}

// mkprograms DIR ARCH VERSION... fills an artifact directory with stand-ins. The version "cke-node" stands for that program.
func mkprograms(ts *testscript.TestScript, negated bool, args []string) {
	needArguments(ts, negated, args, 3)
	for _, p := range programsFor(ts, args[1], args[2:]) {
		file, content := filepath.Join(ts.MkAbs(args[0]), p.Path()), []byte(testkit.Program(p.Arch, p.String()))
		ts.Check(os.MkdirAll(filepath.Dir(file), 0o755))
		ts.Check(errors.Join(os.WriteFile(file, content, 0o755), os.WriteFile(file+".sha256", fmt.Appendf(nil, "%x", sha256.Sum256(content)), 0o644)))
	}
}

// mirror USER:PASSWORD ARCH VERSION... serves stand-ins at $MIRROR, to that login alone.
func mirror(ts *testscript.TestScript, negated bool, args []string) {
	needArguments(ts, negated, args, 3)
	files, archives := map[string][]byte{}, map[string][]release.Program{}
	for _, p := range programsFor(ts, args[1], args[2:]) {
		location, folder, err := artifact.Locate("", p)
		ts.Check(err)
		if location = strings.TrimPrefix(location, "https:/"); folder == "" {
			files[location] = []byte(testkit.Program(p.Arch, p.String()))
		} else {
			archives[location] = append(archives[location], p)
		}
	}
	for location, programs := range archives {
		var packed bytes.Buffer
		zip := gzip.NewWriter(&packed)
		archive := tar.NewWriter(zip)
		for _, p := range programs {
			_, folder, _ := artifact.Locate("", p)
			content := testkit.Program(p.Arch, p.String())
			ts.Check(archive.WriteHeader(&tar.Header{Name: path.Join(folder, p.Name), Size: int64(len(content))}))
			_, err := archive.Write([]byte(content))
			ts.Check(err)
		}
		ts.Check(errors.Join(archive.Close(), zip.Close()))
		files[location] = packed.Bytes()
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user+":"+password != args[0] {
			w.WriteHeader(http.StatusUnauthorized)
		} else if content, ok := files[r.URL.Path]; ok {
			_, _ = w.Write(content)
		} else {
			// Any other name is taken for the folder's list of checksums.
			for location, content := range files {
				if path.Dir(location) == path.Dir(r.URL.Path) {
					_, _ = fmt.Fprintf(w, "%x  %s\n", sha256.Sum256(content), path.Base(location))
				}
			}
		}
	}))
	ts.Defer(server.Close)
	ts.Setenv("MIRROR", server.URL)
}

// keepdigest NAME checks that the last command printed a file's line of sha256sum, and keeps the digest in a variable.
func keepDigest(ts *testscript.TestScript, negated bool, args []string) {
	needArguments(ts, negated, args, 1)
	digest, file, _ := strings.Cut(strings.TrimSuffix(ts.ReadFile("stdout"), "\n"), "  ")
	if want := fmt.Sprintf("%x", sha256.Sum256([]byte(ts.ReadFile(file)))); digest != want {
		ts.Fatalf("the SHA-256 of %s is %s", file, want)
	}
	ts.Setenv(args[0], digest)
	ts.Setenv(args[0]+"_ID", digest[:12])
}

// onlyckecli leaves on PATH just the folder of the program under test, which comes first.
func onlyCkecli(ts *testscript.TestScript, negated bool, args []string) {
	needArguments(ts, negated, args, 0)
	ts.Setenv("PATH", filepath.SplitList(ts.Getenv("PATH"))[0])
}
