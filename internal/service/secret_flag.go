package service

import "regexp"

var secretFlag = regexp.MustCompile(`(?i)^-[^=]*(password|secret|token|credentials?|-key)(=|$)`)

// SecretFlag returns an argument up to its value, with the "=" if it has one, when its name ends like a secret's. Otherwise it returns "".
func SecretFlag(arg string) string { return secretFlag.FindString(arg) }
