package serving

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"html/template"
	"net/http"
	"net/url"
	"strings"
)

var (
	//go:embed login.html
	loginHTML string
	//go:embed login.css
	loginCSS string

	loginTemplate = template.Must(template.New("login").Parse(loginHTML))
	loginPolicy   = func() string {
		sum := sha256.Sum256([]byte(loginCSS))
		return "default-src 'none'; style-src 'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'; img-src data:; form-action 'self'; frame-ancestors 'none'"
	}()
)

type loginPage struct {
	Style   template.CSS
	Problem string
	// SecureURL is set in place of the form, if a token would travel in clear.
	SecureURL             string
	TakesTokens, LoggedIn bool
}

func (g *guard) showLogin(w http.ResponseWriter, r *http.Request, status int, problem string) {
	page := loginPage{Style: template.CSS(loginCSS)}
	if problem != "" {
		page.Problem = strings.ReplaceAll(problem, "`", "") + "."
	}
	if isPrivate(r) {
		page.TakesTokens = !g.options.AuthenticationDisabled
		_, page.LoggedIn = g.sessions.of(r)
	} else {
		page.SecureURL = (&url.URL{Scheme: "https", Host: r.Host, Path: dashboardPath}).String()
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", loginPolicy)
	w.WriteHeader(status)
	_ = loginTemplate.Execute(w, page) // It fails only if the client has gone.
}
