package redact

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"strings"
	"testing"

	"github.com/slipway-k8s/slipway/internal/testkit"
)

func TestScrubHidesWhatLooksSecret(t *testing.T) {
	for text, want := range map[string]string{
		"run --db-password=abc --v=2":                           "run --db-password=(hidden) --v=2",
		"run --client-secret abc --v=2":                         "run --client-secret (hidden) --v=2",
		`FLAG: --api-token="a \"b\" c" next`:                    `FLAG: --api-token="(hidden)" next`,
		"  \"--password=a b%%c\" \\\n":                          "  \"--password=(hidden)\" \\\n",
		"  \"--password\" \\\n  \"a b\" \\\n":                   "  \"--password\" \\\n  \"(hidden)\" \\\n",
		`args: "--token abc --v=2"`:                             `args: "--token (hidden) --v=2"`,
		`["--token","abc"]`:                                     `["--token","(hidden)"]`,
		"AWS_SECRET_ACCESS_KEY=abc/def DB_PASS='a b'":           "AWS_SECRET_ACCESS_KEY=(hidden) DB_PASS='(hidden)'",
		`{"clientSecret": "abc", "auth":"b3A6cA=="}`:            `{"clientSecret": "(hidden)", "auth":"(hidden)"}`,
		`msg="got {\"password\":\"a b\"}"`:                      `msg="got {\"password\":\"(hidden)\"}"`,
		"password: horse battery\ntoken: abc\npassword = 'a b'": "password: (hidden) battery\ntoken: (hidden)\npassword = '(hidden)'",
		"Authorization: Basic b3A6cA== sent":                    "Authorization: Basic (hidden) sent",
		"map[Authorization:[abc123]] sent":                      "map[Authorization:[(hidden) sent",
		"sent Bearer abc.123 twice":                             "sent Bearer (hidden) twice",
		"GET /a?access_token=abc&b=1 ok":                        "GET /a?access_token=(hidden) ok",
		"GET /dashboard/login?ticket=AAAAAH-x_y ok":             "GET /dashboard/login?ticket=(hidden) ok",
		"http://ops:a@b:c/d@host and https://t0ken@host":        "http://ops:(hidden)@host and https://(hidden)@host",
		"a=http://u:p1@host,https://u:p2@host":                  "a=http://u:(hidden)@host,https://u:(hidden)@host",
		"got eyJhbGciOiJub25lIn0.eyJhIjoxfQ.c2ln-_ again":       "got (hidden) again",
		"got q83vEjRWeJC6z9+aB1cD2eF3gH4iJ5kL6mN7oP8qR9s=":      "got (hidden)=",
	} {
		if got := NewScrubber().Scrub(text); got != want {
			t.Errorf("%s\nbecame %s\n   not %s", text, got, want)
		}
	}
}

func TestScrubSparesWhatDiagnosisNeeds(t *testing.T) {
	s := NewScrubber()
	s.Learn("apiVersion: v1\npath: /etc/kubernetes/pki/ca.crt\nkind: KubeletConfiguration\nserver: kube-apiserver-1\n", "info")
	for _, text := range []string{
		"--use-service-account-credentials=true --tls-private-key-file=/etc/a.key --kubelet-client-key=/etc/kubernetes/pki/apiserver.key",
		`invalid argument for "--a-token" flag: client-key=, client-cert-auth = true, done`,
		"cannot get a token: connection refused; invalid Bearer token here",
		`"Syncing" key="kube-system/cluster-dns" level=info --token --v=2`,
		"docker://registry:5000/image@sha256:00 docker://[::1]:5000/a@b https://host/a@b ssh://ops@control",
		"/opt/slipway/programs/" + strings.Repeat("0123456789abcdef", 4) + "/kubelet",
		"the key is SHA256:q83vEjRWeJC6z9+aB1cD2eF3gH4iJ5kL6mN7oP8qR9s",
		"StorageNamespaceIndexAndWatchCacheInitializationPostStartHook=true KubeletConfiguration kube-apiserver-1",
	} {
		if got := s.Scrub(text); got != text {
			t.Errorf("%s\nbecame %s", text, got)
		}
	}
}

func TestScrubFindsAKnownSecretInAnyShape(t *testing.T) {
	const token, phrase, binary = "f3a9c1d07be24a6c95d8e0b17c4f2a63", "open $esame 100%", "\xff\x00\x01binary key of 32 bytes.......\xfe"
	s := NewScrubber()
	s.Learn(token+",admin,1\npassword = in-a-file\n", phrase, binary, "password")
	encoded := func(text string) string { return base64.RawStdEncoding.EncodeToString([]byte(text)) }
	for _, text := range []string{
		token, token[:18], token[9:27], "in-a-file", phrase, "open $$esame 100%%",
		encoded("a:" + phrase), encoded("ab:" + phrase), encoded("abc:" + phrase), encoded(binary), hex.EncodeToString([]byte(binary)),
	} {
		if got := s.Scrub("saw " + text + "."); got != "saw (hidden)." {
			t.Errorf("%s became %s", text, got)
		}
	}
	// Hiding the name must not spare its value.
	if got := s.Scrub("password=abc"); got != "(hidden)=(hidden)" {
		t.Errorf("got %s", got)
	}
}

func TestScrubHidesAKeyThatALogHasCut(t *testing.T) {
	der, err := x509.MarshalPKCS8PrivateKey(ed25519.NewKeyFromSeed([]byte("a seed with just thirty-two byte")))
	testkit.Must(t, err)
	key := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: append(der, "the short last line"...)}))
	lines := strings.SplitAfter(key, "\n")[:4]
	logged := func(lines []string) string { return "kubelet[7]: " + strings.Join(lines, "kubelet[7]: ") }
	inJSON, err := json.Marshal(key)
	testkit.Must(t, err)
	for _, text := range []string{key, string(inJSON), logged(lines), logged(lines[1:]), logged(lines[2:]), logged(lines[:2]), base64.StdEncoding.EncodeToString([]byte(key))} {
		got := NewScrubber().Scrub(text)
		if strings.Contains(got, lines[1][20:36]) || strings.Contains(got, lines[2][:16]) || !strings.Contains(got, Mark) {
			t.Errorf("%s\nbecame %s", text, got)
		}
	}
}

func TestScrubJSONStaysJSON(t *testing.T) {
	s := NewScrubber()
	s.Learn(`"name": "a",`, "line<one\nstatus")
	const text = `{"name": "a", "status": ["Bearer a1", "line\u003cone\nstatus"], "api_token": ["x", {"b": "c"}, "y"], "credential": "registry", "d": "\\"}`
	const want = `{"name": "a", "status": ["Bearer (hidden)", "(hidden)\n(hidden)"], "api_token": ["(hidden)", {"b": "c"}, "(hidden)"], "credential": "registry", "d": "\\"}`
	if got := ScrubJSON(text, s.Scrub, "credential"); got != want {
		t.Errorf("got %s", got)
	}
}

func TestScrubJSONHidesTheArgumentAfterASecretFlag(t *testing.T) {
	const spared = `[["--a-key", "/etc/a.key", "--a-token", "--v=2", "--b=token", "c", "--token"], "d", {"--token": null, "e": "f"}]`
	for text, want := range map[string]string{`["--db-passwd", "a b", "c"]`: `["--db-passwd", "(hidden)", "c"]`, spared: spared} {
		if got := ScrubJSON(text, NewScrubber().Scrub); got != want {
			t.Errorf("%s became %s", text, got)
		}
	}
}

func FuzzScrub(f *testing.F) {
	for _, seed := range []string{`"--token`, `\"--token`, "--token \\\n", `password="\`, "PRIVATE KEY-----PRIVATE KEY-----", "://@", "Bearer ", "token:"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		const secret = "never-shown!"
		s := NewScrubber()
		s.Learn(secret, text)
		if got := s.Scrub(text + secret + text); strings.Contains(got, secret) {
			t.Errorf("got %q", got)
		}
		encoded, err := json.Marshal(map[string][]string{text: {text, secret}})
		testkit.Must(t, err)
		if got := ScrubJSON(string(encoded), s.Scrub); !json.Valid([]byte(got)) {
			t.Errorf("%s became %s", encoded, got)
		}
	})
}

func BenchmarkScrub(b *testing.B) {
	s := NewScrubber()
	for range 10000 {
		s.Learn(rand.Text())
	}
	text := strings.Repeat(`2030-01-02T03:04:05+0000 kubelet[7]: I0102 03:04:05.678 7 reconciler.go:251] "volume started" pod="kube-system/cluster-dns-5d8f7c9b6-x2x4q" url="https://10.0.0.1:6443/api"`+"\n", 5000)
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		s.Scrub(text)
	}
}
