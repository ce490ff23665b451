package service

import (
	"iter"
	"regexp"
	"strings"
)

var secretFlag = regexp.MustCompile(`(?i)^-[^=]*(password|secret|token|credentials?|-key)(=|$)`)

// SecretFlag returns an argument up to its value, with the "=" if it has one, when its name ends like a secret's. Otherwise it returns "".
func SecretFlag(arg string) string { return secretFlag.FindString(arg) }

// SecretArgs yields the value of each SecretFlag, with the index of the argument that it ends.
func SecretArgs(args []string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for i, arg := range args {
			more := true
			switch flag := SecretFlag(arg); {
			case strings.HasSuffix(flag, "="):
				more = yield(i, arg[len(flag):])
			case flag != "" && i+1 < len(args) && !strings.HasPrefix(args[i+1], "-"):
				more = yield(i+1, args[i+1])
			}
			if !more {
				return
			}
		}
	}
}

// UserSecrets lists what the user has put in the Spec that may be secret.
func (s Spec) UserSecrets() (values []string) {
	for _, value := range SecretArgs(s.ExtraArgs) {
		values = append(values, value)
	}
	for _, value := range s.Env {
		values = append(values, value)
	}
	for _, f := range s.Files {
		if f.Private {
			values = append(values, f.Content)
		}
	}
	return values
}
