// Command oldnode stands for a cke-node from before the smoke test.
package main

import (
	"fmt"
	"os"
	"time"
)

func main() {
	if os.Args[1] == "pause" {
		time.Sleep(time.Hour)
	}
	fmt.Fprintf(os.Stderr, "cke-node: unknown command %q\n", os.Args[1])
	os.Exit(2)
}
