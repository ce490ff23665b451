package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"strconv"

	"github.com/slipway-k8s/slipway/internal/smoke/probe"
)

const smokeUsage = `Usage: cke-node smoke serve NAME
       cke-node smoke probe JSON

"ckecli smoke-test" runs these in its pods.
`

func runSmoke(args []string, stdout, stderr io.Writer) error {
	if len(args) == 1 && (args[0] == "--help" || args[0] == "-h") {
		_, err := io.WriteString(stdout, smokeUsage)
		return err
	}
	if len(args) != 2 || args[0] != "serve" && args[0] != "probe" {
		_, _ = io.WriteString(stderr, smokeUsage)
		return errUsage
	}
	ctx, stop := begin()
	defer stop()
	if args[0] == "probe" {
		var request probe.Request
		if err := json.Unmarshal([]byte(args[1]), &request); err != nil {
			return fmt.Errorf("read the request: %w", err)
		}
		return json.NewEncoder(stdout).Encode(request.Run(ctx))
	}
	listener, err := net.Listen("tcp", ":"+strconv.Itoa(probe.Port))
	if err != nil {
		return err
	}
	if _, err := io.WriteString(stdout, probe.Greeting(args[1])); err != nil {
		return err
	}
	return probe.Serve(ctx, listener, args[1])
}
