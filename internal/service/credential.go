package service

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"strings"
)

const credentialPrefix = "credential/"

// Login is the content of a credential's Secret, as JSON.
type Login struct {
	Username string `json:"username"`
	Password string `json:"password"`
	// Salt keeps a digest of the Secret from confirming a guess at the password.
	Salt string `json:"salt"`
}

// Userinfo is for basic authentication. It is nil for the zero Login.
func (l Login) Userinfo() *url.Userinfo {
	if l == (Login{}) {
		return nil
	}
	return url.UserPassword(l.Username, l.Password)
}

// CredentialSecret stands for the operator's credential of that name.
func CredentialSecret(name string) Secret { return Secret(credentialPrefix + name) }

// Credential returns the name of the operator's credential that s stands for, if it does.
func (s Secret) Credential() (name string, ok bool) {
	return strings.CutPrefix(string(s), credentialPrefix)
}

// LoginForm is a way to write a Login. None yields a quote, a backslash or a space.
type LoginForm string

// The forms of user:password.
const (
	InURL    LoginForm = "url"
	InBase64 LoginForm = "base64"
)

// Of returns what stands for a credential in the Content of a File that is a Template.
func (form LoginForm) Of(credential string) string {
	return "{{" + credential + " " + string(form) + "}}"
}

var placeholder = regexp.MustCompile(`\{\{([a-z0-9-]+) (url|base64)\}\}`)

// Credentials lists the Secrets that Fill needs.
func (f File) Credentials() (names []Secret) {
	if !f.Template {
		return nil
	}
	for _, match := range placeholder.FindAllStringSubmatch(f.Content, -1) {
		names = append(names, Secret(credentialPrefix+match[1]))
	}
	return names
}

// Fill returns a Template's content with the logins put in.
func (f File) Fill(secrets map[Secret][]byte) (content string, err error) {
	content = placeholder.ReplaceAllStringFunc(f.Content, func(text string) string {
		match := placeholder.FindStringSubmatch(text)
		var login Login
		if json.Unmarshal(secrets[Secret(credentialPrefix+match[1])], &login) != nil {
			err = fmt.Errorf("%s needs the credential %s, which was not sent", f.Path, match[1])
		}
		if LoginForm(match[2]) == InURL {
			return url.UserPassword(login.Username, login.Password).String()
		}
		return base64.StdEncoding.EncodeToString([]byte(login.Username + ":" + login.Password))
	})
	return content, err
}
