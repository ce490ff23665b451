package artifact

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"

	"golang.org/x/net/http/httpproxy"

	"github.com/slipway-k8s/slipway/internal/agentapi"
	"github.com/slipway-k8s/slipway/internal/release"
)

// Locate returns the URL at which a mirror serves p, and p's folder in that file if it is an archive. The URL holds no login.
func Locate(mirror string, p release.Program) (fileURL, folder string, err error) {
	site, err := parseMirror(mirror)
	a := assetOf(p)
	return site.url(a.location), a.folder, err
}

// A KeepFunc takes a program's content from an offset on. It must check the digest.
type KeepFunc func(p agentapi.Program, offset int64, content io.Reader) error

// Pull is a node's side of a download from a mirror. It makes one attempt, and ignores the environment's proxy.
// If the file is the program itself, the mirror is asked to leave out the bytes that the node has.
func Pull(ctx context.Context, pull agentapi.Pull, has int64, keep KeepFunc) error {
	if len(pull.Programs) == 0 {
		return nil
	}
	proxy, err := proxyOf(pull)
	if err != nil {
		return err
	}
	d := newDownloader()
	d.client = newClient(pull.CA, proxy)
	defer d.client.CloseIdleConnections()

	file := request{url: pull.URL, user: pull.Login.Userinfo(), limit: MaxFileSize}
	if pull.Folder != "" {
		err = d.getOnce(ctx, file, func(body io.Reader, _ int64) error { return keepFromArchive(pull, body, keep) })
	} else {
		program := pull.Programs[0]
		file.offset = max(0, min(has, program.Size-1))
		err = d.getOnce(ctx, file, func(body io.Reader, offset int64) error { return keep(program, offset, body) })
	}
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = errors.New("it took too long")
	}
	if err != nil {
		return fmt.Errorf("download %s: %w", pull.URL, err)
	}
	return nil
}

func proxyOf(pull agentapi.Pull) (func(*http.Request) (*url.URL, error), error) {
	proxy, err := url.Parse(pull.Proxy)
	if err != nil {
		return nil, errors.New("http_proxy.url is not a URL")
	}
	proxy.User = pull.ProxyLogin.Userinfo()
	choose := (&httpproxy.Config{HTTPProxy: proxy.String(), HTTPSProxy: proxy.String(), NoProxy: pull.NoProxy}).ProxyFunc()
	return func(r *http.Request) (*url.URL, error) { return choose(r.URL) }, nil
}

// keepFromArchive stops reading once it has every program.
func keepFromArchive(pull agentapi.Pull, archive io.Reader, keep KeepFunc) error {
	missing := slices.Clone(pull.Programs)
	for member, err := range members(archive, pull.Folder) {
		if err != nil {
			return err
		}
		i := slices.IndexFunc(missing, func(p agentapi.Program) bool { return p.Name == member.name })
		if i < 0 {
			continue
		}
		if err := keep(missing[i], 0, member); err != nil {
			return err
		}
		if missing = slices.Delete(missing, i, i+1); len(missing) == 0 {
			return nil
		}
	}
	return fmt.Errorf("it holds no %s", missing[0].Name)
}
