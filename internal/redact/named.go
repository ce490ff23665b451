package redact

import (
	"regexp"
	"slices"
	"strings"
)

var (
	passwordEndings = []string{"password", "passwd", "passphrase", "-pass", "-pwd", "-pw"}
	secretEndings   = slices.Concat(passwordEndings, []string{
		"secret", "token", "ticket", "credential", "credentials", "authorization", "cookie", "signature",
		"-key", "apikey", "accesskey", "privatekey", "secretkey", "-key-data", "secret-id", "-auth",
	})
	// schemes come before a secret in an HTTP header.
	schemes = []string{"Bearer ", "bearer ", "Basic ", "basic ", "Token ", "token "}
)

// secretName reports whether the name of a flag, a variable or a key ends like a secret's.
func secretName(name string) bool { return endsIn(name, secretEndings) }

// SecretAfter reports whether an argument is the value of a secret flag that stands before it.
func SecretAfter(flag, arg string) bool {
	return strings.HasPrefix(flag, "-") && !strings.ContainsAny(flag, "= ") && secretName(flag) && !strings.HasPrefix(arg, "-") && !isPlain(flag, arg)
}

func endsIn(name string, endings []string) bool {
	return slices.ContainsFunc(endings, func(ending string) bool {
		word, alone := strings.CutPrefix(ending, "-")
		start := len(name) - len(word)
		switch {
		case start < 0 || !sameName(name[start:], word):
			return false
		case !alone:
			return true
		case start == 0:
			return word != "key" // Logs are full of keys of maps and queues.
		}
		return name[start-1] == '-' || name[start-1] == '_'
	})
}

func sameName(name, lower string) bool {
	for i := range len(name) {
		if c := name[i]; c|0x20 != lower[i] && (c != '_' || lower[i] != '-') {
			return false
		}
	}
	return true
}

// namedValues finds the values of secret names: name=value, name: value, "name":"value", --name value, and Bearer value.
func namedValues(text string) (found []span) {
	done := 0
	for at := range runs(text, 2, inName) {
		name := text[at.from:at.to]
		var value span
		switch {
		case at.from < done:
		case name == "Bearer" && strings.HasPrefix(text[at.to:], " ") && !strings.HasPrefix(text[at.to:], " token"):
			if value = valueAt(text, at.to+1, ""); isProse(text, value) {
				continue
			}
		case secretName(name):
			value = valueOf(text, at)
		}
		if secret := text[value.from:value.to]; !isPlain(name, secret) {
			found, done = append(found, value), value.to
		}
	}
	return found
}

// isPlain spares switches, and the paths of keys.
func isPlain(name, value string) bool {
	return slices.Contains([]string{"", "true", "false", "null", Mark}, strings.TrimSuffix(value, ",")) ||
		endsIn(name, []string{"-key"}) && strings.HasPrefix(value, "/") && !looksRandom(value)
}

// valueOf is empty unless the name is given a value.
func valueOf(text string, name span) span {
	skip := func(at int, set string) int { return len(text) - len(strings.TrimLeft(text[at:], set)) }
	if strings.HasPrefix(text[name.to:], "=") {
		// In a unit, the quotes stand around the whole argument.
		return valueAt(text, name.to+1, quoteBefore(text, name.from))
	}
	if at := skip(skip(name.to, `\"'`), " \t"); at < len(text) && (text[at] == ':' || text[at] == '=') {
		start := skip(at+1, " \t[")
		value := valueAt(text, start, "")
		if at == name.to && value.from == start && isProse(text, value) && !endsIn(text[name.from:name.to], passwordEndings) {
			return span{}
		}
		return value
	}
	if text[name.from] != '-' {
		return span{}
	}
	// In a list of quoted arguments, the next is the value. Where the whole command is quoted, the next word is.
	quote := quoteBefore(text, name.from)
	if !strings.HasPrefix(text[name.to:], quote) {
		quote = ""
	}
	at := name.to + len(quote)
	start := skip(at, " \t,")
	if strings.HasPrefix(text[start:], "\\\n") {
		start = skip(start+2, " \t")
	}
	if value := valueAt(text, start, ""); start > at && strings.HasPrefix(text[start:], quote) && !strings.HasPrefix(text[value.from:value.to], "-") {
		return value
	}
	return span{}
}

var quotes = []string{`\"`, `"`, `'`}

func quoteBefore(text string, at int) string {
	for _, quote := range quotes {
		if strings.HasSuffix(text[:at], quote) {
			return quote
		}
	}
	return ""
}

// valueAt reads a word, or what stands in quotes. quote is one that is open already, if any.
func valueAt(text string, from int, quote string) span {
	for _, q := range quotes {
		if quote == "" && strings.HasPrefix(text[from:], q) {
			quote, from = q, from+len(q)
		}
	}
	for _, scheme := range schemes {
		if strings.HasPrefix(text[from:], scheme) {
			from += len(scheme)
		}
	}
	to := from
	for ; to < len(text) && text[to] != '\n'; to++ {
		if quote == "" && (text[to] <= ' ' || text[to] == '"') || quote != "" && strings.HasPrefix(text[to:], quote) {
			break
		}
		if quote == `"` && text[to] == '\\' && to+1 < len(text) {
			to++
		}
	}
	return span{from, to}
}

var plainWord = regexp.MustCompile(`^[A-Za-z][a-z]{0,14}[:,]?$`)

// isProse recognizes the sentence in "cannot get a token: connection refused".
func isProse(text string, value span) bool {
	return strings.HasPrefix(text[value.to:], " ") && plainWord.MatchString(text[value.from:value.to])
}
