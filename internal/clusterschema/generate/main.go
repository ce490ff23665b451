// Generate writes the JSON Schema of cluster.yml, from the root package's types and comments.
// It is a program of its own so that its libraries stay out of those that we ship.
package main

import (
	"log"
	"os"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: generate ROOT_FOLDER OUTPUT_FILE")
	}
	schema, err := generate(os.Args[1])
	if err == nil {
		err = os.WriteFile(os.Args[2], schema, 0o644)
	}
	if err != nil {
		log.Fatal(err)
	}
}
