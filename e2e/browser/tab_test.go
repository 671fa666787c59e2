//go:build browser

// Package browser tests the dashboard in headless Chromium.
package browser

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/tasktier/tasktier/internal/testkit/harness"
)

var screenshots = flag.String("screenshots", "", "save a picture of each page in this directory")

// tab is a browser of its own, with one tab. A script's exception or a breach of the content
// security policy fails the test.
type tab struct {
	t    *testing.T
	ctx  context.Context
	base string
}

func newTab(t *testing.T, base string) *tab {
	t.Helper()
	// Chromium leaves a socket's directory behind. The path of t.TempDir is too long for a socket.
	scratch, err := os.MkdirTemp("", "tab-")
	if err != nil {
		t.Fatal(err)
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.DisableGPU, chromedp.Env("TMPDIR="+scratch),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	allocator, free := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, cancel := chromedp.NewContext(allocator)
	var listening sync.WaitGroup
	t.Cleanup(func() {
		cancel()
		free()
		listening.Wait()
		_ = os.RemoveAll(scratch) // A helper process that is still ending may add to it.
	})
	if err := chromedp.Do(ctx, chromedp.EmulateViewport(1360, 860)); err != nil {
		t.Fatalf("starting Chromium, which must be on PATH: %v", err)
	}
	console := chromedp.Console(ctx)
	listening.Go(func() {
		for message, err := range console {
			// Tests make requests fail, and the browser logs each of those too.
			if err == nil && (message.Type == chromedp.ConsoleException || message.Type == "error") && !strings.Contains(message.Text, "Failed to load resource") {
				t.Errorf("in the browser's console: %s", message.Text)
			}
		}
	})
	return &tab{t, ctx, base}
}

// signedIn follows a login link.
func signedIn(t *testing.T, base, token string) *tab {
	t.Helper()
	b := newTab(t, base)
	b.open("#token=" + url.PathEscape(token))
	b.see("h1", "Overview")
	return b
}

func run[T any](b *tab, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, harness.Patience)
	defer cancel()
	value, err := chromedp.Run(ctx, action)
	if err != nil {
		b.t.Fatal(err)
	}
	return value
}

// script formats an expression, with each argument as JSON.
func script(format string, args ...any) string {
	for i, arg := range args {
		encoded, _ := json.Marshal(arg) // They are strings and numbers.
		args[i] = string(encoded)
	}
	return fmt.Sprintf(format, args...)
}

// open loads an address below /ui/ afresh.
func (b *tab) open(address string) {
	b.t.Helper()
	run(b, chromedp.Navigate(b.base+"/ui/"+address))
}

// visit goes to an address without loading the document again, as a link on some other page does.
func (b *tab) visit(address string) {
	b.t.Helper()
	b.await(script("['elsewhere', %s].map(to => (history.pushState(null, '', '/ui/' + to), dispatchEvent(new Event('popstate'))))", address))
}

// await waits until an expression is true.
func (b *tab) await(expression string) {
	b.t.Helper()
	for deadline := time.Now().Add(harness.Patience); !run(b, chromedp.Evaluate[bool]("Boolean("+expression+")")); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.t.Fatalf("it is still not so that %s; at %s the page has:\n%.3000s", expression, run(b, chromedp.Location()), b.text())
		}
	}
}

func (b *tab) text() string { return run(b, chromedp.Evaluate[string]("document.body.innerText")) }

const having = "[...document.querySelectorAll(%s)].find(e => e.textContent.includes(%s))"

// see waits until, for each text, an element that the selector finds has it.
func (b *tab) see(selector string, texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.await(script(having, selector, text))
	}
}

// count waits until a selector finds n elements.
func (b *tab) count(selector string, n int) {
	b.t.Helper()
	b.await(script("document.querySelectorAll(%s).length === %v", selector, n))
}

// at waits for an address below /ui/.
func (b *tab) at(address string) {
	b.t.Helper()
	b.await(script("location.href === %s", b.base+"/ui/"+address))
}

// click clicks the first element that the selector finds and that has the text.
func (b *tab) click(selector, text string) {
	b.t.Helper()
	b.await(script("(e => e && !e.click())("+having+")", selector, text))
}

// fill types into a field, in place of what it has.
func (b *tab) fill(name, text string) {
	b.t.Helper()
	b.await(script("(e => e && (e.focus(), e.select(), true))(document.querySelector(%s))", "main [name="+name+"]"))
	b.press("\b" + text)
}

func (b *tab) press(keys string, modifiers ...chromedp.Modifier) {
	b.t.Helper()
	for _, key := range keys {
		events := kb.Encode(key)
		down, up := *events[0], *events[len(events)-1]
		// The text goes with the press, as from a keyboard, so that a page can prevent its being typed.
		if len(modifiers) == 0 {
			down.Text = events[1].Text
		}
		for _, event := range []input.DispatchKeyEventParams{down, up} {
			chromedp.KeyModifiers(modifiers...)(&event)
			if _, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, event); err != nil {
				b.t.Fatal(err)
			}
		}
	}
}

// tabTo presses Tab until the focus is on an element with exactly this text.
func (b *tab) tabTo(text string) {
	b.t.Helper()
	for range 100 {
		if b.press("\t"); run(b, chromedp.Evaluate[bool](script("document.activeElement.textContent === %s", text))) {
			return
		}
	}
	b.t.Fatalf("Tab never reaches %q", text)
}

func (b *tab) resize(width, height int64) { run(b, chromedp.EmulateViewport(width, height)) }

// prefer sets the system's colour scheme.
func (b *tab) prefer(scheme string) {
	b.t.Helper()
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
	if _, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features}); err != nil {
		b.t.Fatal(err)
	}
}

// settled waits until nothing on the page is loading, and fails if anything failed or is too wide.
func (b *tab) settled() {
	b.t.Helper()
	b.await("document.querySelector('h1') && !document.querySelector('.loading, [role=alert]')")
	b.await("document.documentElement.scrollWidth <= document.documentElement.clientWidth")
}

func (b *tab) picture(name string) {
	b.t.Helper()
	if *screenshots == "" {
		return
	}
	if err := os.MkdirAll(*screenshots, 0o755); err != nil {
		b.t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(*screenshots, name+".png"), run(b, chromedp.FullScreenshot(100)), 0o644); err != nil {
		b.t.Fatal(err)
	}
}
