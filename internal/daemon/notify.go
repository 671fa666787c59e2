package daemon

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"time"

	"github.com/tasktier/tasktier/internal/version"
	"github.com/tasktier/tasktier/tier"
)

const (
	notifyTimeout = 10 * time.Second
	maxNotifying  = 64
)

// notifier POSTs statuses to tasks' notify URLs, once each. The core does the retrying.
type notifier struct {
	client *http.Client
	log    *slog.Logger
	slots  chan struct{}
	// done takes the outcome of every send.
	done func(key string, delivered bool)
}

func newNotifier(client *http.Client, log *slog.Logger, done func(string, bool)) *notifier {
	return &notifier{client: client, log: log, slots: make(chan struct{}, maxNotifying), done: done}
}

// send does not block. The core bounds its own notices in flight, so the slots run out only while
// those of a core that has since been rebuilt are ending.
func (n *notifier) send(ctx context.Context, notice tier.Notify) {
	go func() {
		n.slots <- struct{}{}
		err := n.post(ctx, notice)
		<-n.slots
		if err != nil {
			// The URL is the user's affair, and no sign that anything is wrong here.
			n.log.Debug("a notice was not taken", "task", notice.Status.ID, "error", err)
		}
		n.done(notice.Key, err == nil)
	}()
}

func (n *notifier) post(ctx context.Context, notice tier.Notify) error {
	ctx, cancel := context.WithTimeout(ctx, notifyTimeout)
	defer cancel()
	body, err := json.Marshal(notice.Status)
	if notice.Job != nil {
		body, err = json.Marshal(notice.Job)
	}
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, notice.Target.URL, bytes.NewReader(body))
	if err != nil {
		return withoutURL(err)
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "tasktier/"+version.Version)
	if notice.Target.Token != "" {
		request.Header.Set("Authorization", "Bearer "+notice.Target.Token)
	}
	response, err := n.client.Do(request)
	if err != nil {
		return withoutURL(err)
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, 4<<10) // so that the connection can be used again
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("the answer was %d", response.StatusCode)
	}
	return nil
}

// withoutURL keeps a webhook's URL, which is often its secret, out of the log.
func withoutURL(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}
