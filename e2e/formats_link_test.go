package e2e

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tasktier/tasktier/internal/core/wire"
	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

func TestRecordedLinksAreUnderstood(t *testing.T) {
	t.Parallel()
	f := harness.New(t)
	for _, format := range formats(t) {
		branch := f.Branch("prod").Start()
		for _, dialler := range []string{"coordinator", "n1"} {
			headers, messages := readLink(t, filepath.Join(format, dialler+".link"))
			checkRecordedMessages(t, messages)
			leased := slices.ContainsFunc(messages, func(m tier.Message) bool { return m.Lease > 0 })
			equal(t, "that the link of "+dialler+" has a lease", leased, dialler == "n1")

			request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, branch.URL+"/v1/link", nil)
			if err != nil {
				t.Fatal(err)
			}
			request.Header = headers
			request.Header.Set("Authorization", "Bearer "+branch.Token)
			reply, err := new(http.Transport).RoundTrip(request)
			if err != nil {
				t.Fatal(err)
			}
			reply.Body.Close()
			equal(t, "the answer to the greeting of "+dialler, reply.StatusCode, http.StatusSwitchingProtocols)
		}
	}
}

// readLink fails the test if a message loses or changes a field on its way through today's types.
func readLink(t *testing.T, file string) (headers http.Header, messages []tier.Message) {
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	headers = http.Header{}
	for line := range strings.Lines(string(text)) {
		if !strings.HasPrefix(line, "{") {
			name, value, _ := strings.Cut(strings.TrimSpace(line), ": ")
			headers.Set(name, value)
			continue
		}
		var m tier.Message
		line, encoded, packed := strings.Cut(line, "\t")
		frame, err := base64.StdEncoding.DecodeString(encoded)
		if err == nil && packed {
			_, err = (*wire.Message)(&m).UnmarshalMsg(frame)
		} else if err == nil {
			err = json.Unmarshal([]byte(line), &m)
		}
		if err != nil {
			t.Fatalf("%s: %v in %s", file, err, line)
		}
		again, err := json.Marshal(m)
		var then, now any
		if errors.Join(err, json.Unmarshal([]byte(line), &then), json.Unmarshal(again, &now)) != nil || !keeps(now, then) {
			t.Errorf("%s has\n%sbut that is read as\n%s", file, line, again)
		}
		messages = append(messages, m)
	}
	return headers, messages
}

// keeps reports whether one JSON value has all that another had. It may have gained fields.
func keeps(now, then any) bool {
	switch then := then.(type) {
	case map[string]any:
		fields, _ := now.(map[string]any)
		for name, value := range then {
			if !keeps(fields[name], value) {
				return false
			}
		}
		return true
	case []any:
		items, _ := now.([]any)
		return slices.EqualFunc(items, then, keeps)
	}
	return now == then
}

func checkRecordedMessages(t *testing.T, messages []tier.Message) {
	works, offers, cancels, reports := map[string]*tier.Work{}, map[string]tier.Offer{}, map[string]tier.Cancel{}, map[string]tier.Report{}
	var capacity int64
	for _, m := range messages {
		if m.Orders != nil {
			for _, work := range m.Orders.Works {
				works[work.Key] = work
			}
			for _, offer := range m.Orders.Offers {
				offers[offer.Task] = offer
			}
			for _, cancel := range m.Orders.Cancels {
				cancels[cancel.ID] = cancel
			}
		}
		if m.Reports != nil {
			for _, report := range m.Reports.Attempts {
				reports[report.ID] = report
			}
			if m.Reports.Profile != nil {
				capacity = m.Reports.Profile.Total.MilliCPU
			}
		}
	}
	equal(t, "the capacity", capacity, 4000)
	equal(t, "a variable", works[offers["done"].Work].Spec.Env["WORD"], "hello")
	equal(t, "the inputs", strings.Join(offers["etl.scan.0"].Partition.Inputs, " "), "a b")
	equal(t, "the result", string(reports[offers["done"].ID].Result), `{"rows":7}`)
	equal(t, "the exit code", *reports[offers["failed"].ID].ExitCode, 3)
	equal(t, "the cancel", cancels[offers["cancelled"].ID].Reason, task.ReasonTerminated)
	equal(t, "that the holder has a lock token", offers["holder"].LockToken > 0, true)
}
