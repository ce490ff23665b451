package remote

import (
	"fmt"
	"net/url"
	"regexp"
	"strconv"
)

// Scheme begins the URL of a control host.
const Scheme = "ssh://"

// Host is a control host.
type Host struct {
	user, name, port string
	withoutSudo      bool
}

// plainWord is safe as an argument of ssh, and in the commands that an ssh_config builds from it.
var plainWord = regexp.MustCompile(`^[\w:][\w.:@%-]*$`)

// ParseHost reads ssh://[user@]host[:port][?sudo=false].
func ParseHost(text string) (Host, error) {
	// The text is not repeated, since it may hold a password.
	wrong := func(what string) (Host, error) {
		return Host{}, fmt.Errorf("--host: %s; write %s[user@]host[:port], and add ?sudo=false if the store belongs to the login", what, Scheme)
	}
	u, err := url.Parse(text)
	if err != nil || u.Scheme+"://" != Scheme {
		return wrong("this is not such a URL")
	}
	h := Host{user: u.User.Username(), name: u.Hostname(), port: u.Port(), withoutSudo: u.RawQuery == "sudo=false"}
	_, hasPassword := u.User.Password()
	port, err := strconv.ParseUint(h.port, 10, 16)
	switch {
	case hasPassword:
		return wrong("a password has no place here")
	case !plainWord.MatchString(h.name):
		return wrong("the host's name is missing or odd")
	case u.User != nil && !plainWord.MatchString(h.user):
		return wrong("the user's name is missing or odd")
	case h.port != "" && (err != nil || port == 0):
		return wrong("the port is out of range")
	case u.Path != "" && u.Path != "/" || u.Fragment != "" || u.RawQuery != "" && !h.withoutSudo:
		return wrong("something follows the host")
	}
	return h, nil
}

// Destination is what a person types after ssh and its options, to log in there.
func (h Host) Destination() string {
	destination := h.name
	if h.user != "" {
		destination = h.user + "@" + destination
	}
	if h.port != "" {
		destination = "-p " + h.port + " " + destination
	}
	return destination
}

const exitNotInstalled = 127

func (h Host) sshArguments() []string {
	// An ssh_config may set these for logins, and each would break a command.
	args := []string{"-T", "-o", "RemoteCommand=none", "-o", "ClearAllForwardings=yes"}
	if h.user != "" {
		args = append(args, "-l", h.user)
	}
	if h.port != "" {
		args = append(args, "-p", h.port)
	}
	// The script has no quote, backslash or ! of its own, so every login shell hands it to sh unchanged.
	script := `PATH=$PATH:/usr/local/bin; p=$(command -v ckecli) || exit ` + strconv.Itoa(exitNotInstalled) + `; `
	if !h.withoutSudo {
		script += `[ "$(id -u)" = 0 ] || exec sudo -n "$p" ` + ServeCommand + `; `
	}
	return append(args, "--", h.name, `sh -c '`+script+`exec "$p" `+ServeCommand+`'`)
}
