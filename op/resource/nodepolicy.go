package resource

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/slipway-k8s/slipway/internal/observed"
)

const (
	// nodePolicyName is also in the binding, among the built-in manifests.
	nodePolicyName = "cke-listed-nodes"
	// namesPerList keeps an expression below CEL's 100,000 characters, even if every name has 253.
	namesPerList = 350
)

// nodePolicy refuses to create a Node with any other name, except for those who could as well delete the policy.
// Updates are not its business, so a list that is out of date harms no running node.
//
// The names are in the policy itself. A parameter object could be missing, and would make every API server cache all objects of its kind.
func nodePolicy(names []string) object {
	ref := observed.ObjectRef{
		Group: admissionv1.GroupName, Version: "v1", Resource: "validatingadmissionpolicies", Kind: "ValidatingAdmissionPolicy", Name: nodePolicyName,
	}
	policy := admissionv1.ValidatingAdmissionPolicy{
		TypeMeta:   metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: ref.Kind},
		ObjectMeta: metav1.ObjectMeta{Name: ref.Name},
	}
	policy.Spec.FailurePolicy = new(admissionv1.Fail)
	policy.Spec.MatchConstraints = &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{{
		RuleWithOperations: admissionv1.RuleWithOperations{
			Operations: []admissionv1.OperationType{admissionv1.Create},
			Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"nodes"}},
		},
	}}}
	var grounds []string
	for chunk := range slices.Chunk(slices.Sorted(slices.Values(names)), namesPerList) {
		for i, name := range chunk {
			chunk[i] = strconv.Quote(name)
		}
		list := admissionv1.Variable{Name: "nodes" + strconv.Itoa(len(grounds)), Expression: "[" + strings.Join(chunk, ", ") + "]"}
		policy.Spec.Variables = append(policy.Spec.Variables, list)
		grounds = append(grounds, "object.metadata.name in variables."+list.Name)
	}
	grounds = append(grounds, fmt.Sprintf("authorizer.group(%q).resource(%q).name(%q).check('delete').allowed()", ref.Group, ref.Resource, ref.Name))
	policy.Spec.Validations = []admissionv1.Validation{{
		Expression: strings.Join(grounds, " || "),
		Message:    "the cluster file does not list this node; add it there, and run ckecli apply",
		Reason:     new(metav1.StatusReasonForbidden),
	}}
	manifest, _ := json.Marshal(policy) // Kubernetes' types always encode.
	return object{ref: ref, manifest: manifest}
}
