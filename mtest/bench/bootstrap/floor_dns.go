package bootstrap

import (
	"context"
	_ "embed"
	"fmt"
	"strings"

	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/yaml"
)

const floorDNS = "dns"

// dnsObjects are documents that each begin with a comment naming the collection to post them to.
//
//go:embed floor_dns.yaml
var dnsObjects string

func (f floor) createDNS(ctx context.Context, server *kubernetes.Clientset) error {
	objects := strings.NewReplacer("$NAME", floorDNS, "$IMAGE", f.dnsImage(), "$ADDRESS", dnsServiceIP).Replace(dnsObjects)
	for document := range strings.SplitSeq(objects, "---\n") {
		collection, _, _ := strings.Cut(strings.TrimPrefix(document, "# "), "\n")
		body, err := yaml.YAMLToJSON([]byte(document))
		if err == nil {
			err = server.RESTClient().Post().AbsPath(collection).SetHeader("Content-Type", "application/json").Body(body).Do(ctx).Error()
		}
		if err != nil {
			return fmt.Errorf("create in %s: %w", collection, err)
		}
	}
	f.log.note("created the DNS objects")
	return nil
}
