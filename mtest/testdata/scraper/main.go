// Command scraper fetches a kubelet's metrics from a pod as metrics-server does:
// with the pod's token, and trusting only the CA that the pod is given.
package main

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"time"
)

const account = "/var/run/secrets/kubernetes.io/serviceaccount/"

func main() {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(must(os.ReadFile(account + "ca.crt")))
	client := http.Client{Timeout: time.Minute, Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	request := must(http.NewRequest(http.MethodGet, "https://"+net.JoinHostPort(os.Args[1], os.Args[2])+"/metrics/resource", nil))
	request.Header.Set("Authorization", "Bearer "+string(must(os.ReadFile(account+"token"))))
	response := must(client.Do(request))
	fmt.Printf("%s\n%s", response.Status, must(io.ReadAll(response.Body)))
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
