package serving

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"golang.org/x/time/rate"
)

const (
	loginPath       = dashboardPath + "login"
	logoutPath      = dashboardPath + "logout"
	ticketParameter = "ticket"
	maxFormSize     = 64 << 10
)

var (
	errInClear   = refusal{http.StatusUnauthorized, "over plain HTTP the dashboard answers only its own machine, as localhost; use https://, or a tunnel from `ckecli dashboard`"}
	errBadTicket = refusal{http.StatusUnauthorized, "this link has been used or has expired, or the daemon has restarted; run `ckecli dashboard` for a new one"}
	errNoToken   = refusal{http.StatusBadRequest, "enter one token, of at most 64 KiB"}
	errOtherSite = refusal{http.StatusForbidden, "a form of another site may not log in or out"}
	errNoTokens  = refusal{http.StatusBadRequest, "authentication is disabled, so no token is taken"}
)

// guard stands before the dashboard.
type guard struct {
	options   Options
	access    *access
	tickets   *tickets
	sessions  sessions
	dashboard http.Handler
	forms     http.CrossOriginProtection
	outageLog rate.Sometimes
}

func newGuard(o Options, a *access) *guard {
	return &guard{
		options: o, access: a, tickets: newTickets(), sessions: sessions{newExpiring[struct{}](o.now), newExpiring[string](o.now)},
		dashboard: http.StripPrefix(strings.TrimSuffix(dashboardPath, "/"), o.Dashboard), outageLog: rate.Sometimes{Interval: time.Minute},
	}
}

func (g *guard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("X-Frame-Options", "DENY")
	w.Header().Set("Referrer-Policy", "same-origin")
	w.Header().Set("Cache-Control", "no-store")
	if err := g.route(w, r); err != nil {
		g.refuse(w, r, err)
	}
}

func (g *guard) route(w http.ResponseWriter, r *http.Request) error {
	path, ticket := r.URL.Path, r.URL.Query().Get(ticketParameter)
	switch {
	case !isPrivate(r):
		g.tickets.redeem(ticket, g.options.now()) // Others may have seen it.
		return errInClear
	case g.forms.Check(r) != nil:
		return errOtherSite
	case path+"/" == dashboardPath:
	case path == loginPath && r.Method == http.MethodPost:
		if err := g.logInWithToken(w, r); err != nil {
			return err
		}
	case path == loginPath && r.Method == http.MethodGet && ticket != "":
		if err := g.logInWithTicket(w, r, ticket); err != nil {
			return err
		}
	case path == loginPath:
		g.showLogin(w, r, http.StatusOK, "")
		return nil
	case path == logoutPath && r.Method == http.MethodPost:
		g.sessions.end(w, r)
	default:
		return g.serveDashboard(w, r)
	}
	http.Redirect(w, r, dashboardPath, http.StatusSeeOther)
	return nil
}

// isPrivate reports whether a request is hidden from the network. The name counts too: a foreign site whose name
// has come to resolve to 127.0.0.1 makes a browser on this machine connect, but cannot make it say localhost.
func isPrivate(r *http.Request) bool {
	if r.TLS != nil {
		return true
	}
	peer, _ := netip.ParseAddrPort(r.RemoteAddr) // What is no address is not loopback.
	host := (&url.URL{Host: r.Host}).Hostname()
	named, _ := netip.ParseAddr(host)
	return peer.Addr().IsLoopback() && (named.IsLoopback() || strings.EqualFold(host, "localhost"))
}

func (g *guard) logInWithTicket(w http.ResponseWriter, r *http.Request, ticket string) error {
	if g.tickets.redeem(ticket, g.options.now()) {
		g.sessions.begin(w, r, session{})
		g.options.Log.Info("a browser logged in with a ticket", "peer", r.RemoteAddr)
	} else if _, found := g.sessions.of(r); !found { // A browser may come back to the link that let it in.
		return errBadTicket
	}
	return nil
}

func (g *guard) logInWithToken(w http.ResponseWriter, r *http.Request) error {
	if g.options.AuthenticationDisabled {
		return errNoTokens
	}
	r.Body = http.MaxBytesReader(w, r.Body, maxFormSize)
	words := strings.Fields(strings.TrimPrefix(r.PostFormValue("token"), "\ufeff"))
	if len(words) == 2 && strings.EqualFold(words[0], "Bearer") {
		words = words[1:]
	}
	if len(words) != 1 {
		return errNoToken
	}
	u, err := g.access.bearerOf(r.Context(), words[0], false)
	if err == nil {
		err = g.access.authorize(r.Context(), u)
	}
	if err == nil {
		g.sessions.begin(w, r, session{words[0]})
		g.options.Log.Info("a browser logged in with a token", "user", u.Username, "peer", r.RemoteAddr)
	}
	return err
}

func (g *guard) serveDashboard(w http.ResponseWriter, r *http.Request) error {
	err := g.admit(r.Context(), r)
	if err == nil {
		g.dashboard.ServeHTTP(w, r)
	}
	return err
}

// admit goes by the first that a request has of a bearer token, a session and a client certificate.
func (g *guard) admit(ctx context.Context, r *http.Request) (err error) {
	u := anonymous
	session, hasSession := g.sessions.of(r)
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	token = strings.TrimSpace(token)
	switch {
	case strings.EqualFold(scheme, "Bearer") && token != "" && !g.options.AuthenticationDisabled:
		u, err = g.access.bearerOf(ctx, token, false)
	case hasSession && session.token == "":
		return nil
	case hasSession:
		u, err = g.access.bearerOf(ctx, session.token, true)
	case g.options.AuthenticationDisabled:
	case r.TLS != nil && len(r.TLS.PeerCertificates) > 0:
		u, err = g.access.holderOf(ctx, r.TLS.PeerCertificates)
	default:
		err = errNoLogin
	}
	if err != nil {
		return err
	}
	return g.access.authorize(ctx, u)
}

func (g *guard) refuse(w http.ResponseWriter, r *http.Request, err error) {
	why, ok := errors.AsType[refusal](err)
	if !ok {
		if why = errUnavailable; r.Context().Err() == nil {
			g.outageLog.Do(func() { g.options.Log.Warn("the cluster cannot check logins to the dashboard", "error", err) })
		}
	}
	switch {
	case why.status == http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", `Bearer realm="cke"`)
	case why == errTokenFlood:
		w.Header().Set("Retry-After", "1")
	}
	switch {
	case !strings.Contains(r.Header.Get("Accept"), "text/html"):
		ReplyError(w, r, why.status, why.message)
	case why == errNoLogin:
		g.showLogin(w, r, why.status, "") // The page says it all.
	default:
		g.showLogin(w, r, why.status, why.message)
	}
}
