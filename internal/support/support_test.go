package support

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/redact"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

// filesOf makes a bundle, and reads it back.
func filesOf(t *testing.T, fill func(*Bundle)) map[string]string {
	var packed bytes.Buffer
	b := NewBundle(&packed, redact.NewScrubber(), func(text string) string { return text }, time.Now())
	fill(b)
	_, err := b.Close()
	testkit.Must(t, err)
	zip, err := gzip.NewReader(&packed)
	testkit.Must(t, err)
	files := map[string]string{}
	for archive := tar.NewReader(zip); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		testkit.Must(t, err)
		text, err := io.ReadAll(archive)
		testkit.Must(t, err)
		files[strings.TrimPrefix(header.Name, Name(b.created)+"/")] = string(text)
	}
}

func TestChooseInAFleet(t *testing.T) {
	var nodes []slipway.Node
	var status slipway.ClusterStatus
	for i := range 5000 {
		name := fmt.Sprint("n", i)
		nodes = append(nodes, slipway.Node{Address: name, Hostname: name, ControlPlane: i == 4999})
		status.Nodes = append(status.Nodes, slipway.NodeStatus{
			Address: name, SSHConnected: i != 1000, Ready: i != 2000, Services: []slipway.ServiceStatus{{Healthy: i != 3000}},
		})
	}
	status.Plan = []slipway.Difference{{Node: "n4000", Error: "it exited"}, {Node: "n4000"}, {Node: "n4001"}}
	var got []string
	for _, n := range Choose(nodes, status, 6) {
		got = append(got, n.Address)
	}
	if want := []string{"n4999", "n4000", "n2000", "n3000", "n1000", "n0"}; !slices.Equal(got, want) {
		t.Errorf("chose %v, not %v", got, want)
	}
}

func TestPartsOfANode(t *testing.T) {
	long := "-secret\n" + strings.Repeat("a\n", maxPart/2-4)
	output := "whole\n\nB 0 host.txt\n" + long + "\nB 0 journal/etcd.log\n" + "one\nhalf\nB 124 disks.txt\n" + "no bus\n\nB 1 services.txt\n" + "cut off"
	files := filesOf(t, func(b *Bundle) { b.Miss("n", b.addParts("n", strings.NewReader(output), "B")) })
	if files["n/host.txt"] != "whole\n" || files["n/disks.txt"] != "one\n" || !strings.HasPrefix(files["n/journal/etcd.log"], "(only the last 2 MiB are kept)\na\n") {
		t.Errorf("got %.50q", files)
	}
	if want := "n: its output broke off\nn/disks.txt: its command took too long, and was ended\nn/services.txt: exit status 1: no bus\n"; files["missing.txt"] != want {
		t.Errorf("missing.txt is %q", files["missing.txt"])
	}
}

func TestANodeCannotOverstep(t *testing.T) {
	for name, output := range map[string]string{
		"a path":         "a\nB 0 ../status.txt\n",
		"too much":       strings.Repeat("a", 2*maxPart) + "\nB 0 host.txt\n",
		"too many parts": strings.Repeat("\nB 0 host.txt\n", 100),
	} {
		files := filesOf(t, func(b *Bundle) { b.Miss("n", b.addParts("n", strings.NewReader(output), "B")) })
		if len(files) != 2 || !strings.Contains(files["missing.txt"], "other than it was asked for") {
			t.Errorf("%s gave %.50q", name, files)
		}
	}
}

func TestAFullBundleListsWhatItLeftOut(t *testing.T) {
	files := filesOf(t, func(b *Bundle) {
		b.room = 5
		b.AddText("first", "1234")
		b.AddText("second", "1234")
	})
	if files["first"] != "1234" || files["second"] != "" || !strings.HasPrefix(files["missing.txt"], "second: the bundle has reached its limit") {
		t.Errorf("got %q", files)
	}
}

func TestColoursKeepNoSecretInJSON(t *testing.T) {
	files := filesOf(t, func(b *Bundle) {
		b.printable = strings.NewReplacer("\x1b[0m", "").Replace
		AddJSON(b, "history.json", "password\x1b[0m=abc")
	})
	if got := files["history.json"]; got != `"password=(hidden)"`+"\n" {
		t.Errorf("got %s", got)
	}
}

// plant gives a secret to each environment and command in a value, wherever the types have one.
func plant(v reflect.Value, path string) (planted []string) {
	secret := path + "-planted"
	switch {
	case strings.HasSuffix(path, ".ExtraEnv"):
		v.Set(reflect.ValueOf(map[string]string{"A": secret}))
		return []string{secret}
	case strings.HasSuffix(path, "Command"):
		v.Set(reflect.ValueOf([]string{"tool", "-P", secret}))
		return []string{secret}
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Struct:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		return plant(v.Index(0), path)
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			if field := v.Type().Field(i); field.IsExported() {
				planted = append(planted, plant(v.Field(i), path+"."+field.Name)...)
			}
		}
	}
	return planted
}

func TestEveryEnvironmentAndCommandIsCovered(t *testing.T) {
	var c slipway.Cluster
	planted := plant(reflect.ValueOf(&c).Elem(), "Cluster")
	// The bundle's scrubber knows nothing, so their place alone must hide them.
	file := filesOf(t, func(b *Bundle) { b.AddCluster(&c) })["cluster.yml"]
	if len(planted) < 17 || strings.Count(file, "- tool") != 5 {
		t.Fatalf("planted %q, and got:\n%s", planted, file)
	}
	for _, secret := range planted {
		if strings.Contains(file, secret) || !slices.Contains(SecretsOf(&c), secret) {
			t.Errorf("%s is not covered; add it to extrasOf or commandsOf", secret)
		}
	}
}

func TestSecretsOfCommand(t *testing.T) {
	for secret, command := range map[string][]string{
		"two words":        {"ipmitool", "-P", "two words", "chassis"},
		"by its name":      {"tool", "--passphrase", "by its name", "chassis"},
		"joined":           {"ipmitool", "-Pjoined", "chassis"},
		"in a script":      {"sh", "-c", "sshpass -p 'in a script' ssh $0 chassis"},
		"for-curl":         {"curl", "--user", "ops:for-curl", "chassis"},
		"variable":         {"env", "IPMI_PASSWORD=variable", "chassis"},
		"in-url":           {"curl", "https://ops:in-url@bmc/chassis"},
		"x7Kq2mZ9pL4vR8tY": {"tool", "x7Kq2mZ9pL4vR8tY", "chassis"},
	} {
		if got := secretsOfCommand(command); !slices.Contains(got, secret) || slices.Contains(got, "chassis") {
			t.Errorf("%q gave %q", command, got)
		}
	}
}
