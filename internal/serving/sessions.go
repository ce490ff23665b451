package serving

import (
	"crypto/rand"
	"net"
	"net/http"
	"strconv"
	"time"
)

const sessionLife = 12 * time.Hour

// sessions are the browsers that have logged in. They are kept in memory, and end with the daemon.
type sessions struct {
	// local came with a ticket. They are apart, so that no crowd of other logins pushes one out.
	local expiring[struct{}]
	// tokens holds what the others came with, which the cluster must go on accepting.
	tokens expiring[string]
}

// session has no token if it is local.
type session struct{ token string }

// cookieName has the port that the browser sees, since a host's cookies are shared by all its ports, and so by two daemons or tunnels.
func cookieName(r *http.Request) string {
	name := "cke-session"
	if _, port, err := net.SplitHostPort(r.Host); err == nil {
		if number, err := strconv.ParseUint(port, 10, 16); err == nil {
			name += "-" + strconv.FormatUint(number, 10)
		}
	}
	if r.TLS != nil {
		return "__Secure-" + name
	}
	return name
}

func setCookie(w http.ResponseWriter, r *http.Request, id string, seconds int) {
	// With Strict, a login by a link on another site would arrive without its cookie. No GET here changes anything.
	http.SetCookie(w, &http.Cookie{
		Name: cookieName(r), Value: id, Path: dashboardPath, MaxAge: seconds, HttpOnly: true, Secure: r.TLS != nil, SameSite: http.SameSiteLaxMode,
	})
}

func (s sessions) begin(w http.ResponseWriter, r *http.Request, with session) {
	s.forget(r)
	id := rand.Text()
	if with.token == "" {
		s.local.put(id, struct{}{}, sessionLife)
	} else {
		s.tokens.put(id, with.token, sessionLife)
	}
	setCookie(w, r, id, int(sessionLife.Seconds()))
}

func (s sessions) of(r *http.Request) (session, bool) {
	for _, cookie := range r.CookiesNamed(cookieName(r)) {
		if _, found := s.local.get(cookie.Value); found {
			return session{}, true
		}
		if token, found := s.tokens.get(cookie.Value); found {
			return session{token}, true
		}
	}
	return session{}, false
}

func (s sessions) end(w http.ResponseWriter, r *http.Request) {
	s.forget(r)
	setCookie(w, r, "", -1)
}

func (s sessions) forget(r *http.Request) {
	for _, cookie := range r.CookiesNamed(cookieName(r)) {
		s.local.remove(cookie.Value)
		s.tokens.remove(cookie.Value)
	}
}
