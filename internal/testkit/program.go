package testkit

import "strings"

// Program returns as much of an ELF header as names the architecture, amd64 or arm64, followed by text.
func Program(arch, text string) string {
	return "\x7fELF\x02\x01\x01" + strings.Repeat("\x00", 9) + "\x02\x00" + map[string]string{"amd64": "\x3e\x00", "arm64": "\xb7\x00"}[arch] + text
}
