//go:build mtest

package mtest

import (
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

// rotateServiceAccountKey restarts no pod, and its load logs in with a pod's token.
func rotateServiceAccountKey(s *scenario) {
	s.run("kubectl", "create", "rolebinding", "load", "--clusterrole=edit", "--serviceaccount=default:default")
	_, err := s.api().Secrets("default").Create(s.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "lasting", Annotations: map[string]string{corev1.ServiceAccountNameKey: "default"}},
		Type:       corev1.SecretTypeServiceAccountToken,
	}, metav1.CreateOptions{})
	s.must(err)
	oldPod, oldLasting := s.podConfig(), s.lastingToken()

	stop := s.startLoadAs(oldPod, "old-token")
	s.figure("rotate service-account-key", func() {
		s.wantText(s.rotate("service-account-key"), "replace the tokens that are kept outside", "ckecli rotate finish")
	})
	stop()
	s.must(s.logIn(oldPod))
	s.must(s.logIn(oldLasting))
	var pod *rest.Config
	s.eventually("the pod has a new token", func() error {
		pod = s.podConfig()
		return unless(pod.BearerToken != oldPod.BearerToken, "it has the old one")
	})

	stop = s.startLoadAs(pod, "new-token")
	s.figure("rotate finish", func() { s.rotate("finish", "--yes") })
	stop()
	s.must(s.logIn(pod))
	s.must(s.logIn(s.lastingToken()))
	for holder, old := range map[string]*rest.Config{"pod": oldPod, "Secret": oldLasting} {
		if err := s.logIn(old); !apierrors.IsUnauthorized(err) {
			s.Errorf("the old token of the %s gets: %v", holder, err)
		}
	}
}

// lastingToken logs in with what the Secret "lasting" holds, once that is filled in.
func (s *scenario) lastingToken() *rest.Config {
	config := s.podConfig()
	s.eventually("the Secret has a token", func() error {
		secret, err := s.api().Secrets("default").Get(s.Context(), "lasting", metav1.GetOptions{})
		if err != nil {
			return err
		}
		config.BearerToken = string(secret.Data[corev1.ServiceAccountTokenKey])
		return unless(config.BearerToken != "", "it is empty")
	})
	return config
}

func (s *scenario) startLoadAs(account *rest.Config, prefix string) (stop func()) {
	config := rest.AnonymousClientConfig(s.configThroughRivers("w1"))
	config.BearerToken = account.BearerToken
	client, err := typedcorev1.NewForConfig(config)
	s.must(err)
	s.eventually("the account may read", func() error { return askAPI(s.Context(), client) })
	return s.startLoad(client.ConfigMaps("default"), prefix)
}
