package main

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
	"github.com/spf13/pflag"

	"github.com/slipway-k8s/slipway/internal/cli"
	"github.com/slipway-k8s/slipway/internal/daemon"
	"github.com/slipway-k8s/slipway/internal/localproxy"
)

const fullManual = "The whole manual is in share/doc/slipway, under the prefix of the installation: /usr for a package."

func writePages(folder, version string) error {
	// Libraries of the daemon put flags here, which cobra would add to every program.
	pflag.CommandLine = pflag.NewFlagSet("", pflag.ContinueOnError)
	var errs []error
	for _, program := range []struct {
		command        *cobra.Command
		section, notes string
	}{
		{cli.Command(), "1", "It works on the store of the user that runs it, so run it as root beside the daemon, cke(8)."},
		{daemon.Command(), "8", "The unit cke.service runs it with the state folder /var/lib/cke, and adds the flags in CKE_FLAGS from /etc/cke/cke.env. " +
			"For each further cluster, cke@NAME.service has /var/lib/cke-instances/NAME and /etc/cke/NAME/cke.env. ckecli(1) stores the cluster file."},
		{localproxy.Command(), "8", "The unit cke-localproxy.service runs it, and adds the flags in CKE_FLAGS from /etc/cke/cke-localproxy.env."},
	} {
		root := program.command
		root.Long = strings.Join([]string{cmp.Or(root.Long, root.Short+"."), program.notes, fullManual}, "\n\n")
		root.InitDefaultVersionFlag()
		errs = append(errs, writeTree(folder, root, doc.GenManHeader{Section: program.section, Source: "Slipway " + version, Manual: "Slipway Manual"}))
	}
	return errors.Join(errs...)
}

func writeTree(folder string, c *cobra.Command, header doc.GenManHeader) error {
	text, err := page(c, header)
	if err != nil {
		return fmt.Errorf("the page of %s: %w", c.CommandPath(), err)
	}
	var packed bytes.Buffer
	zip := gzip.NewWriter(&packed)
	_, err = zip.Write(text)
	name := strings.ReplaceAll(c.CommandPath(), " ", "-") + "." + header.Section + ".gz"
	if err := cmp.Or(err, zip.Close(), write(filepath.Join(folder, "man"+header.Section, name), packed.Bytes())); err != nil {
		return err
	}
	for _, child := range c.Commands() {
		if child.IsAvailableCommand() {
			if err := writeTree(folder, child, header); err != nil {
				return err
			}
		}
	}
	return nil
}

// markup matches what cobra's generator would read as Markdown, and so drop or change. Backquotes are meant that way.
var markup = regexp.MustCompile(`[\\*_<>\[\]~|&]`)

// flagEntry matches a flag and the tab before its description, which man would run together.
var flagEntry = regexp.MustCompile(`(?m)^(?:\.PP\n)?(\\fB-.*\n)\t`)

// page escapes the texts of c, and its own flags. Those of its parents must have been escaped before.
func page(c *cobra.Command, header doc.GenManHeader) ([]byte, error) {
	c.DisableAutoGenTag = true
	c.Short, c.Long = escape(c.Short), escape(c.Long)
	if name, operands, found := strings.Cut(c.Use, " "); found {
		c.Use = name + " " + escape(operands)
	}
	c.NonInheritedFlags().VisitAll(func(f *pflag.Flag) { f.Usage = escape(f.Usage) })
	var text bytes.Buffer
	err := doc.GenMan(c, &header, &text)
	return flagEntry.ReplaceAll(text.Bytes(), []byte(".TP\n$1\\&")), err
}

func escape(text string) string {
	spans := strings.Split(text, "`")
	for i := 0; i < len(spans); i += 2 {
		spans[i] = markup.ReplaceAllString(spans[i], `\$0`)
	}
	return strings.Join(spans, "`")
}
