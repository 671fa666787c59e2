package link

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// Path is where a tier master takes links, by GET, and nudges, by POST.
const Path = "/v1/link"

const (
	upgrade        = "tasktier-link"
	protocolHeader = "Tasktier-Protocol"
	encodingHeader = "Tasktier-Encoding"
	peerHeader     = "Tasktier-Peer"
	leaderHeader   = "Tasktier-Leader"
)

func encodePeer(peer tier.Peer) string {
	text, _ := json.Marshal(peer) // A Peer is only strings.
	return base64.RawURLEncoding.EncodeToString(text)
}

// decodePeer reads the other end's greeting. Neighbouring releases work together: the newer one
// speaks the older protocol.
func decodePeer(header http.Header) (peer tier.Peer, err error) {
	if theirs, _ := strconv.Atoi(header.Get(protocolHeader)); theirs < max(tier.Protocol-1, 1) || theirs > tier.Protocol+1 {
		return peer, fmt.Errorf("the peer speaks link protocol %q and this daemon %d; upgrade one release at a time", header.Get(protocolHeader), tier.Protocol)
	}
	text, err := base64.RawURLEncoding.DecodeString(header.Get(peerHeader))
	if err != nil || json.Unmarshal(text, &peer) != nil {
		return peer, errors.New("the " + peerHeader + " header cannot be read")
	}
	return peer, errors.Join(task.CheckName("id", peer.ID), task.CheckName("name", peer.Name))
}

// Serve takes a request for Path from an authenticated caller, whose role must be submit or above.
// It must not be forwarded to the leader. For a link, it returns when that or the request's context ends.
func (h *Hub) Serve(w http.ResponseWriter, r *http.Request, caller tier.Caller) {
	peer, err := decodePeer(r.Header)
	if err != nil {
		refuse(w, http.StatusBadRequest, err)
		return
	}
	peer.Above, peer.Caller = peer.Kind == tier.Coordinator, caller
	self, tenure, err := h.self()
	switch {
	case !caller.Admin && (!peer.Above || r.Method == http.MethodPost):
		refuse(w, http.StatusForbidden, errors.New("joining a tree takes its admin token"))
	case r.Method == http.MethodPost:
		h.nudged(peer)
		w.WriteHeader(http.StatusNoContent)
	case r.Header.Get("Upgrade") == filesUpgrade:
		h.acceptFiles(w, peer)
	case r.Header.Get("Upgrade") != upgrade:
		refuse(w, http.StatusBadRequest, errors.New("this route is for links between daemons"))
	case self.Kind == tier.Coordinator || (self.Kind != tier.Branch && !peer.Above):
		refuse(w, http.StatusConflict, fmt.Errorf("%s is a %s, and cannot take that link; tier.parent must name a branch, and tiers.T.urls a tier master", self.Name, self.Kind))
	case err != nil:
		if h.config.Leader != nil {
			w.Header().Set(leaderHeader, h.config.Leader())
		}
		refuse(w, http.StatusServiceUnavailable, err)
	default:
		h.accept(tenure, w, r, self, peer)
	}
}

func (h *Hub) accept(tenure context.Context, w http.ResponseWriter, r *http.Request, self, peer tier.Peer) {
	if err := h.checkTwin(peer); err != nil {
		refuse(w, http.StatusConflict, err)
		return
	}
	c := newConn(tenure, peer, r.Header, nil)
	defer context.AfterFunc(r.Context(), c.close)()
	if err := h.admit(tenure, c); err != nil {
		h.dismiss(c)
		status := http.StatusServiceUnavailable
		if errors.Is(err, task.ErrConflict) || errors.Is(err, task.ErrForbidden) {
			status = http.StatusConflict
		}
		refuse(w, status, err)
		return
	}
	stream, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		h.dismiss(c)
		refuse(w, http.StatusBadRequest, fmt.Errorf("a link needs HTTP/1.1: %w", err))
		return
	}
	// Should either fail, so does the first read.
	_ = stream.SetDeadline(time.Time{})
	_, _ = fmt.Fprintf(stream, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: %s\r\n%s: %d\r\n%s: %s\r\n%s: %s\r\n\r\n",
		upgrade, protocolHeader, tier.Protocol, encodingHeader, c.encoding.name(), peerHeader, encodePeer(self))
	if buffered.Reader.Buffered() > 0 {
		h.serve(c, buffered.Reader, stream)
	} else {
		h.serve(c, stream, stream)
	}
}

type problem struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
}

func refuse(w http.ResponseWriter, status int, err error) {
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(problem{http.StatusText(status), status, err.Error()})
}
