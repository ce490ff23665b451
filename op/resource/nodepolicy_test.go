//go:build mtest

package resource

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/slipway-k8s/slipway/internal/kube/kubetest"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

func TestNodePolicyOfALargeFleet(t *testing.T) {
	server, ctx := kubetest.Start(t, "--authorization-mode=RBAC"), t.Context()
	login, err := server.TLS(ctx)
	testkit.Must(t, err)
	as := func(user string, groups ...string) *kubernetes.Clientset {
		return kubernetes.NewForConfigOrDie(&rest.Config{
			Host: "https://localhost", QPS: -1, Impersonate: rest.ImpersonationConfig{UserName: user, Groups: groups},
			Transport: &http.Transport{TLSClientConfig: login, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return server.Dial(ctx, "", 0) }},
		})
	}
	admin := as("")
	await := func(what string, holds func() bool) {
		t.Helper()
		for deadline := time.Now().Add(3 * time.Minute); !holds(); time.Sleep(100 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatal("never happened:", what)
			}
		}
	}
	for group, role := range map[string]string{"kubelets": "system:node", "operators": "cluster-admin"} {
		_, err := admin.RbacV1().ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
			ObjectMeta: metav1.ObjectMeta{Name: group}, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: role}, Subjects: []rbacv1.Subject{{Kind: "Group", Name: group}},
		}, metav1.CreateOptions{})
		testkit.Must(t, err)
	}

	names := make([]string, 5000)
	for i := range names {
		names[i] = fmt.Sprintf("%s.n%04d", strings.Repeat("a", 247), i)
	}
	for _, o := range render(values{NodeNames: names}) {
		if o.ref.Name == nodePolicyName {
			testkit.Must(t, admin.AdmissionregistrationV1().RESTClient().Patch(types.ApplyPatchType).Resource(o.ref.Resource).Name(o.ref.Name).
				Param("fieldManager", "test").Body(o.manifest).Do(ctx).Error())
		}
	}
	create := func(client *kubernetes.Clientset, name string) error {
		_, err := client.CoreV1().Nodes().Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	}
	kubelet := as("kubelet", "kubelets")
	await("a stranger is refused", func() bool {
		err := create(kubelet, "stranger")
		return apierrors.IsForbidden(err) && strings.Contains(err.Error(), "does not list this node")
	})
	for _, i := range []int{0, namesPerList - 1, namesPerList, len(names) - 1} {
		testkit.Must(t, create(kubelet, names[i]))
	}
	testkit.Must(t, create(as("person", "operators"), "stranger"))

	inOrder := nodePolicy(names).manifest
	if slices.Reverse(names); !slices.Equal(nodePolicy(names).manifest, inOrder) {
		t.Error("the order of the file's nodes changes the policy")
	}
}
