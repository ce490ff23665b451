package hostlist

import (
	"errors"
	"fmt"
	"iter"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

const quotationMarks = "\"'`‘’“”"

// decoration is what lists in Markdown, YAML and JSON have beside their items.
var decoration = []string{"-", "*", "•", "---", "[", "]", "[]", ""}

var codeFence = regexp.MustCompile("^```[a-z]*\\s*$")

// entries yields the words between the commas and semicolons of a line, up to its comment.
func entries(line string) iter.Seq[[]string] {
	line, _, _ = strings.Cut(line, "#")
	return func(yield func([]string) bool) {
		if codeFence.MatchString(line) {
			return
		}
		for entry := range strings.FieldsFuncSeq(line, func(r rune) bool { return r == ',' || r == ';' }) {
			var words []string
			for word := range strings.FieldsSeq(entry) {
				// A dash after a host is more likely a range than a bullet.
				if word = unquote(word); !slices.Contains(decoration, word) || word == "-" && words != nil {
					words = append(words, word)
				}
			}
			if words != nil && !yield(words) {
				return
			}
		}
	}
}

// unquote also drops the brackets of a list, which differ from those of IPv6 in being outside the quotes.
func unquote(word string) string {
	if strings.HasPrefix(word, `["`) || strings.HasPrefix(word, "['") {
		word = word[1:]
	}
	if strings.HasSuffix(word, `"]`) || strings.HasSuffix(word, "']") {
		word = word[:len(word)-1]
	}
	return strings.Trim(word, quotationMarks)
}

// isBoilerplate reports a line of /etc/hosts that names no other machine.
// Debian gives fe00::0 to ip6-localnet, and macOS fe80::1 to localhost.
func isBoilerplate(words []string) bool {
	address, err := netip.ParseAddr(words[0])
	if err != nil || len(words) == 1 || slices.ContainsFunc(words[1:], meansAddress) {
		return false
	}
	if address.IsLinkLocalUnicast() {
		return words[1] == "localhost"
	}
	return !address.IsGlobalUnicast() || address == netip.MustParseAddr("fe00::")
}

var (
	// A mistyped address must not pass for the name of the host before it.
	numeric  = regexp.MustCompile(`^([0-9.]+|[0-9]+\.[0-9]+\.[^.]*(\.[^.]*)?\.?)$`)
	hostName = regexp.MustCompile(`^\w[\w.-]*$`)
)

func meansAddress(word string) bool { return numeric.MatchString(word) || !hostName.MatchString(word) }

// parseEntry reads a row of hosts, or one host followed by its name and aliases.
func parseEntry(words []string) ([]Host, error) {
	first, err := parseHost(words[0])
	if err != nil {
		return nil, err
	}
	hosts, rest := []Host{first}, words[1:]
	if len(rest) > 0 && !meansAddress(rest[0]) {
		if i := slices.IndexFunc(rest, meansAddress); i >= 0 {
			return nil, fmt.Errorf("%s follows the name of %s; put a host that has a name on a line of its own", quote(rest[i]), first.Addresses[0])
		}
		hosts[0].Name = strings.ToLower(strings.TrimSuffix(rest[0], "."))
		return hosts, nil
	}
	for _, word := range rest {
		h, err := parseHost(word)
		if err != nil {
			return nil, err
		}
		hosts = append(hosts, h)
	}
	return hosts, nil
}

// parseHost reads [ssh://][user@]address[:port].
func parseHost(word string) (Host, error) {
	var h Host
	if rest, isURL := strings.CutPrefix(word, "ssh://"); isURL {
		word = strings.TrimSuffix(rest, "/")
	} else if strings.Contains(word, "://") {
		return h, errors.New("only ssh:// may stand before a host")
	}
	if at := strings.LastIndexByte(word, '@'); at >= 0 {
		switch h.User, word = word[:at], word[at+1:]; {
		case strings.Contains(h.User, ":"):
			return h, errors.New("a login has no password here, since Slipway logs in by key; write user@address")
		case strings.ContainsFunc(h.User, func(r rune) bool { return !unicode.IsPrint(r) }):
			return h, fmt.Errorf("the login %s holds an invisible character; type it again", quote(h.User))
		case h.User == "":
			return h, errors.New("the login before @ is missing")
		}
	}
	if host, port, err := net.SplitHostPort(word); err == nil {
		number, err := strconv.ParseUint(port, 10, 16)
		if err != nil || number == 0 {
			return h, fmt.Errorf("what follows the colon after %s is not a port from 1 to 65535", quote(host))
		}
		word, h.Port = host, int(number)
	} else if strings.HasPrefix(word, "[") && strings.HasSuffix(word, "]") && strings.Contains(word, ":") {
		word = word[1 : len(word)-1]
	}
	address, err := netip.ParseAddr(word)
	if err != nil {
		return h, notAnAddress(word)
	}
	h.Addresses = []netip.Addr{address.Unmap()}
	return h, nil
}

var (
	leadingZero  = regexp.MustCompile(`(^|\.)0[0-9]`)
	addressRange = regexp.MustCompile(`^-$|^[0-9]+\.[0-9.]*[-\[{*]`)
)

func notAnAddress(word string) error {
	prefix, notPrefix := netip.ParsePrefix(word)
	switch {
	case notPrefix == nil:
		return fmt.Errorf("%s is a subnet; list each host without a prefix length, as in %s", quote(word), prefix.Addr())
	case addressRange.MatchString(word):
		return fmt.Errorf("%s looks like a range; list each address, or have your shell do so with 192.0.2.{11..15}", quote(word))
	case !meansAddress(word):
		return fmt.Errorf("%s is a name, and a node needs an IP address; write the address and then the name in one line or one quoted argument, as `getent hosts NAME` prints them", quote(word))
	case numeric.MatchString(word) && leadingZero.MatchString(word):
		return fmt.Errorf("%s is not an IP address; remove the leading zeros", quote(word))
	}
	return fmt.Errorf("%s is not an IP address such as 192.0.2.11 or 2001:db8::11", quote(word))
}

// quote shows a word with what is invisible in it, but without what may be a password.
func quote(word string) string {
	const longest = 64
	if key, _, isSetting := strings.Cut(word, "="); isSetting {
		word = key + "=..."
	}
	if at := strings.LastIndexByte(word, '@'); at >= 0 && strings.Contains(word[:at], ":") {
		word = "..." + word[at:]
	}
	if len(word) > longest {
		word = word[:longest] + "..."
	}
	return strconv.QuoteToASCII(word)
}
