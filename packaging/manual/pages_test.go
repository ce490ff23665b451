package main

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
)

func TestHelpTextsStayText(t *testing.T) {
	const text = "CKE_STATE_DIR or AWS_*_KEY, *.yml and *.json, <name>, [a](b) & ~~c~~"
	c := &cobra.Command{Use: "tool [USER@]NODE [A](B) <C>", Short: text, Run: func(*cobra.Command, []string) {}}
	c.Flags().String("flag", "", text)
	roff, err := page(c, doc.GenManHeader{Section: "1"})
	if err != nil {
		t.Fatal(err)
	}
	got := strings.ReplaceAll(string(roff), `\&`, "") // It has no width.
	if strings.Count(got, text) != 3 || !strings.Contains(got, "tool [USER@]NODE [A](B) <C>") {
		t.Errorf("the name, description, flag or synopsis was changed:\n%s", got)
	}
	if !strings.Contains(got, ".TP\n\\fB--flag\\fP=\"\"\n"+text) {
		t.Errorf("the flag is no tagged paragraph:\n%s", got)
	}
}
