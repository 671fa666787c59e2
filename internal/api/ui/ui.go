// Package ui owns the dashboard: static files, embedded in the daemons, that use the REST API from
// the browser. Nothing that it serves is secret, so it needs no token.
package ui

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"path"
	"strings"
	"time"
)

// Prefix is the path below which the dashboard's pages and files are.
const Prefix = "/ui/"

// policy lets a page load only its own files and call only its own daemon. With Trusted Types
// required and no policy allowed, a browser refuses every way of parsing a string as markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

//go:embed assets
var assets embed.FS

// The host's table of types is not used: browsers refuse a module that it gets wrong.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".svg":  "image/svg+xml",
}

// Handler serves the paths below Prefix, and redirects any other to it.
func Handler() http.Handler { return http.HandlerFunc(serve) }

func serve(w http.ResponseWriter, r *http.Request) {
	name, inside := strings.CutPrefix(r.URL.Path, Prefix)
	if !inside {
		http.Redirect(w, r, Prefix, http.StatusFound)
		return
	}
	// Every page is the same document, whose script reads the address.
	if !strings.HasPrefix(name, "assets/") {
		name = "assets/index.html"
	}
	header := w.Header()
	header.Set("Content-Security-Policy", policy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	content, err := assets.ReadFile(name)
	if err != nil {
		http.Error(w, "the dashboard has no such file; if the daemon was upgraded, reload the page", http.StatusNotFound)
		return
	}
	header.Set("Content-Type", contentTypes[path.Ext(name)])
	// Browsers ask each time, so that they never mix the files of two versions from their cache.
	header.Set("Cache-Control", "no-cache")
	header.Set("ETag", fmt.Sprintf(`"%.12x"`, sha256.Sum256(content)))
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
}
