package cli

import (
	"context"
	"errors"
	"fmt"
	"html"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tasktier/tasktier/client"
)

// loginLink carries the token in its fragment, which a browser never sends.
func loginLink(base, token string) string {
	return strings.TrimRight(base, "/") + "/ui/#token=" + strings.ReplaceAll(url.QueryEscape(token), "+", "%20")
}

func (a *app) uiCommand() *cobra.Command {
	var noOpen bool
	cmd := &cobra.Command{
		Use:     "ui",
		Short:   "Print a link that logs in to the dashboard, and open it",
		Long:    "Print a link that logs in to the dashboard, and open it if there is a browser.\nThe link holds your token, so do not share it.",
		Example: "  tierctl ui",
		Args:    takes(0, 0),
		RunE: a.remote(func(ctx context.Context, c *client.Client, _ []string) error {
			if _, err := c.Identity(ctx); err != nil {
				return err
			}
			link := loginLink(a.target.urls()[0], a.target.token)
			if err := a.print(map[string]string{"url": link}, newTable(link)); err != nil || noOpen || terminal(a.out) < 0 {
				return err
			}
			if err := openBrowser(link); err != nil {
				a.screen.note("open the link yourself: %v", err)
			}
			return nil
		}),
	}
	cmd.Flags().BoolVar(&noOpen, "no-open", false, "only print the link")
	return cmd
}

// openBrowser goes by way of a private page, because any user can read a process's arguments.
func openBrowser(link string) error {
	opener := "open"
	if runtime.GOOS != "darwin" {
		if opener = "xdg-open"; os.Getenv("DISPLAY")+os.Getenv("WAYLAND_DISPLAY") == "" {
			return errors.New("there is no desktop here")
		}
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return err
	}
	page := filepath.Join(cache, "tasktier", "login.html")
	if err := os.MkdirAll(filepath.Dir(page), 0o700); err != nil {
		return err
	}
	redirect := fmt.Appendf(nil, `<!doctype html><title>Tasktier</title><meta http-equiv="refresh" content="0;url=%s">`, html.EscapeString(link))
	if err := os.WriteFile(page, redirect, 0o600); err != nil {
		return err
	}
	return exec.Command(opener, page).Start()
}
