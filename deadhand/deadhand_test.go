package deadhand

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestSwitchTripsOneTimeoutAfterTheLastPing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, began := New(time.Minute), time.Now()
		call := func(method string, want int) {
			t.Helper()
			reply := httptest.NewRecorder()
			if s.ServeHTTP(reply, httptest.NewRequest(method, Path, nil)); reply.Code != want {
				t.Fatalf("%s gave %d, want %d", method, reply.Code, want)
			}
		}
		for range 3 {
			time.Sleep(50 * time.Second)
			call(http.MethodPost, http.StatusNoContent)
		}
		time.Sleep(50 * time.Second)
		call(http.MethodGet, http.StatusMethodNotAllowed)
		<-s.Tripped()
		if took := time.Since(began); took != 210*time.Second {
			t.Errorf("tripped after %v", took)
		}
		call(http.MethodPost, http.StatusGone)
		if s.Stop() {
			t.Error("a tripped switch says that it was armed")
		}
	})
}

func TestAStoppedSwitchNeverTrips(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := New(time.Minute)
		if !s.Stop() || s.Reset() {
			t.Fatal("Stop did not disarm it")
		}
		select {
		case <-s.Tripped():
			t.Error("it tripped")
		case <-time.After(time.Hour):
		}
	})
}

func TestKeepAliveOutlastsFailuresButNotATrip(t *testing.T) {
	answers := []int{http.StatusNoContent, http.StatusInternalServerError, http.StatusOK, http.StatusNoContent, http.StatusGone}
	var calls atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(answers[min(int(calls.Add(1)), len(answers))-1])
	}))
	defer server.Close()
	if err := KeepAlive(t.Context(), server.URL, time.Millisecond); !errors.Is(err, ErrTripped) || int(calls.Load()) < len(answers) {
		t.Errorf("returned %v after %d calls", err, calls.Load())
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := KeepAlive(ctx, server.URL, time.Hour); !errors.Is(err, context.Canceled) {
		t.Errorf("returned %v", err)
	}
}

func TestPingKnowsADeadhandFromAnotherServer(t *testing.T) {
	mux := http.NewServeMux()
	mux.Handle(Path, New(time.Hour))
	mux.Handle("/moved", http.RedirectHandler(Path, http.StatusTemporaryRedirect))
	server := httptest.NewServer(mux)
	defer server.Close()
	for path, want := range map[string]bool{Path: true, "/moved": false, "/other": false} {
		if err := Ping(t.Context(), server.URL+path); (err == nil) != want {
			t.Errorf("%s: %v", path, err)
		}
	}
}
