package testimages

import (
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway/internal/images"
)

// privateProject holds the images that tests expect a node to be refused.
const privateProject = "k8s-authenticated-test"

// The shell runs a trap only between commands, or during a wait.
const pauseScript = `#!/bin/sh
trap 'exit 0' INT TERM
while :; do sleep 1000000 & wait; done
`

// The test of image volumes looks for the words "Alpine Linux", to see that kitten's lower layers are mounted too.
const kittenRelease = `NAME="Debian, standing in for Alpine Linux"
ID=debian
`

// nginxConfig stands in for the official image's: one site on port 80, and logs on the container's output.
const nginxConfig = `user nginx;
error_log stderr notice;
pid /run/nginx.pid;
events {}
http {
    access_log /dev/stdout;
    server {
        listen 80;
        root /usr/share/nginx/html;
    }
}
`

// recipes returns what each image holds above the userland, by the last element of its name.
// They follow the Dockerfiles in Kubernetes' test/images.
func recipes(o Options) map[string]images.Spec {
	program := func(name string) string { return filepath.Join(o.Programs, name) }
	data := func(source string) images.File {
		return images.File{Path: "/" + path.Base(source), Source: filepath.Join(o.Source, "test/images", source), Mode: 0o644}
	}
	agnhost := []images.File{
		{Path: "/agnhost", Source: program("agnhost")},
		{Path: "/agnhost-2", Link: "agnhost"},
		{Path: "/uploads"},
		data("agnhost/porter/localhost.crt"),
		data("agnhost/porter/localhost.key"),
		text("/etc/passwd", users+"user-defined-in-image:x:1000:1000::/home/user-defined-in-image:/bin/sh\n"),
		text("/etc/group", groups+"user-defined-in-image:x:1000:\ngroup-defined-in-image:x:50000:user-defined-in-image\n"),
	}
	busybox := []images.File{
		{Path: "/usr/bin/nc", Link: "busybox"},
		{Path: "/usr/bin/nslookup", Link: "busybox"},
		// The shell of Debian's busybox drops variables with names such as data-1, which four tests look for with `sh -c env`.
		// Another wants busybox's own words from /bin/sh, so that stays.
		{Path: "/usr/local/bin/sh", Link: "/usr/bin/bash"},
	}
	website := func(base [][]images.File, files ...images.File) images.Spec {
		return images.Spec{Base: base, Files: files, Entrypoint: []string{"/agnhost"}, Cmd: []string{"test-webserver"}}
	}
	return map[string]images.Spec{
		"agnhost":           {Files: agnhost, Entrypoint: []string{"/agnhost"}, Cmd: []string{"pause"}},
		"kitten":            website([][]images.File{agnhost, {text("/etc/os-release", kittenRelease)}}, data("kitten/html/kitten.jpg"), data("kitten/html/data.json")),
		"nautilus":          website([][]images.File{agnhost}, data("nautilus/html/nautilus.jpg"), data("nautilus/html/data.json")),
		"busybox":           {Files: busybox, Cmd: []string{"sh"}},
		"glibc-dns-testing": {Files: []images.File{{Path: "/usr/bin/sh", Link: "dash"}}, Cmd: []string{"bash"}},
		"nginx": {
			Files: []images.File{
				text("/etc/nginx/nginx.conf", nginxConfig),
				text("/etc/passwd", users+"nginx:x:101:101::/var/lib/nginx:/bin/false\n"),
				text("/etc/group", groups+"nginx:x:101:\n"),
				{Path: "/var/lib/nginx"},
			},
			Cmd: []string{"nginx", "-g", "daemon off;"},
		},
		"nonewprivs":       {Files: []images.File{{Path: "/usr/local/bin/nnp", Source: program("nonewprivs"), Mode: 0o6755}}, Cmd: []string{"nnp"}},
		"pause":            {Files: []images.File{{Path: "/pause", Text: pauseScript}}, Entrypoint: []string{"/pause"}, User: "65535:65535"},
		"sample-apiserver": {Files: []images.File{{Path: "/sample-apiserver", Source: program("sample-apiserver")}}, Entrypoint: []string{"/sample-apiserver"}},
		"etcd":             {Files: []images.File{{Path: "/usr/local/bin/etcd", Source: o.Etcd}}, Cmd: []string{"etcd"}},
	}
}

func text(path, content string) images.File {
	return images.File{Path: path, Text: content, Mode: 0o644}
}

// choose returns an image for each of names that has a recipe, sorted by name. Every recipe must find a name.
func choose(recipes map[string]images.Spec, names []string) ([]images.Spec, error) {
	var specs []images.Spec
	unused := maps.Clone(recipes)
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		short, _, _ := strings.Cut(path.Base(name), ":")
		spec, ok := recipes[short]
		if !ok || path.Base(path.Dir(name)) == privateProject {
			continue
		}
		delete(unused, short)
		spec.Name = name
		// Tags with equal content would share an ID, and a pod's status could then name the wrong one.
		spec.Labels = map[string]string{"stands-in-for": name}
		specs = append(specs, spec)
	}
	if len(unused) > 0 {
		return nil, fmt.Errorf("the suite lists no image named %s: bring the recipes in line with this version's test/utils/image/manifest.go",
			strings.Join(slices.Sorted(maps.Keys(unused)), ", "))
	}
	return specs, nil
}
