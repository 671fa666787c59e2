package ui

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"strings"
	"testing"
)

func get(target string, header http.Header) *httptest.ResponseRecorder {
	request, reply := httptest.NewRequest(http.MethodGet, target, nil), httptest.NewRecorder()
	request.Header = header
	Handler().ServeHTTP(reply, request)
	return reply
}

func TestPaths(t *testing.T) {
	for _, c := range []struct {
		target      string
		status      int
		contentType string
	}{
		{"/", http.StatusFound, "text/html"},
		{"/ui", http.StatusFound, "text/html"},
		{"/ui/", http.StatusOK, "text/html"},
		{"/ui/tasks/report.js?stream=stderr", http.StatusOK, "text/html"},
		{"/ui/tree/prod/az-a", http.StatusOK, "text/html"},
		{"/ui/assets/main.js", http.StatusOK, "text/javascript"},
		{"/ui/assets/styles/theme.css", http.StatusOK, "text/css"},
		{"/ui/assets/", http.StatusNotFound, "text/plain"},
		{"/ui/assets/pages", http.StatusNotFound, "text/plain"},
		{"/ui/assets/../ui.go", http.StatusNotFound, "text/plain"},
	} {
		reply := get(c.target, nil)
		header := reply.Header()
		if reply.Code != c.status || !strings.HasPrefix(header.Get("Content-Type"), c.contentType) {
			t.Errorf("%s: got %d %s, want %d %s", c.target, reply.Code, header.Get("Content-Type"), c.status, c.contentType)
		}
		if c.status == http.StatusFound && header.Get("Location") != Prefix {
			t.Errorf("%s leads to %q", c.target, header.Get("Location"))
		}
		if c.status != http.StatusFound && !strings.Contains(header.Get("Content-Security-Policy"), "default-src 'none'") {
			t.Errorf("%s has no policy", c.target)
		}
	}
}

func TestOnlyAnUnchangedFileIsNotSentAgain(t *testing.T) {
	cached := http.Header{"If-None-Match": {get("/ui/assets/main.js", nil).Header().Get("ETag")}}
	if code := get("/ui/assets/main.js", cached).Code; code != http.StatusNotModified {
		t.Errorf("the same content: got %d", code)
	}
	if code := get("/ui/assets/dom.js", cached).Code; code != http.StatusOK {
		t.Errorf("other content: got %d", code)
	}
}

func TestFilesNeedOnlyEachOther(t *testing.T) {
	references := regexp.MustCompile(`(?:from '|(?:href|src)=")([^'"]+)`)
	forbidden := regexp.MustCompile(`innerHTML|outerHTML|insertAdjacentHTML|document\.write|\beval\(|https?://`)
	err := fs.WalkDir(assets, "assets", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		if contentTypes[path.Ext(name)] == "" {
			t.Errorf("%s has no content type", name)
		}
		content := strings.ReplaceAll(get(Prefix+name, nil).Body.String(), "http://www.w3.org/2000/svg", "")
		if found := forbidden.FindString(content); found != "" {
			t.Errorf("%s has %s", name, found)
		}
		for _, match := range references.FindAllStringSubmatch(content, -1) {
			target, absolute := strings.CutPrefix(match[1], Prefix)
			if !absolute {
				target = path.Join(path.Dir(name), target)
			}
			if _, err := assets.ReadFile(target); err != nil {
				t.Errorf("%s refers to %s: %v", name, match[1], err)
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}
