package deploy

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// The files. Those of the fleet are copied to each host that needs them, but for authorityKey.
const (
	authorityCertificate = "ca.crt"
	authorityKey         = "ca.key"
	// The coordinator has a token of its own, so that it is on no node.
	coordinatorToken = "coordinator.token"
	treeToken        = "tree.token"
	hostsDir         = "hosts"
	hostCertificate  = "host.crt"
	hostKey          = "host.key"
	unitList         = "units"

	// Environment is the file from which a shell learns how tierctl calls the fleet.
	Environment = "tierctl.env"
)

// Outcome is what Write did.
type Outcome struct {
	Daemons []*Daemon `json:"daemons"`
	// Written has the files that are new or changed, and Differing the properties that were kept
	// although the plan gives others. Their paths start at the directory.
	Written   []string `json:"written"`
	Differing []string `json:"differing"`
	// Warnings is what the coordinator will say of its users and teams.
	Warnings []string  `json:"warnings,omitempty"`
	Rotation *Rotation `json:"rotation,omitempty"`
}

type writer struct {
	dir string
	Outcome
}

// Write fills dir for a plan that has passed Check, and saves the plan. It keeps every token, key,
// certificate and properties file that is there, so it may be run again for more hosts.
func Write(dir string, plan *Plan) (*Outcome, error) {
	return write(dir, plan, func(*writer) error { return nil })
}

// write calls first once it has found no fault with the plan.
func write(dir string, plan *Plan, first func(*writer) error) (*Outcome, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	w := &writer{dir: dir, Outcome: Outcome{Daemons: plan.daemons(), Written: []string{}, Differing: []string{}}}
	last, err := Load(dir)
	if err == nil {
		w.Warnings, err = plan.checkSharing()
	}
	if err == nil {
		err = w.checkPorts(last)
	}
	if err == nil {
		err = first(w)
	}
	if err != nil {
		return nil, err
	}
	shared, authority, err := w.secrets(plan)
	if err != nil {
		return nil, err
	}
	onHost := map[string][]*Daemon{}
	for _, d := range w.Daemons {
		onHost[d.Host] = append(onHost[d.Host], d)
	}
	for _, host := range slices.Sorted(maps.Keys(onHost)) {
		if err := errors.Join(w.certify(host, authority), w.host(plan, onHost[host], shared)); err != nil {
			return nil, err
		}
	}
	environment := export("TASKTIER_URL", urls(w.Daemons[:len(plan.Coordinator)])) +
		export("TASKTIER_TOKEN_FILE", filepath.Join(dir, coordinatorToken)) +
		export("TASKTIER_CA_FILE", filepath.Join(dir, authorityCertificate))
	return &w.Outcome, errors.Join(w.put(Environment, []byte(environment)), w.dropFormerUsers(last, plan), w.save(plan))
}

// secrets returns the content of the files that hosts get copies of, and the authority.
func (w *writer) secrets(plan *Plan) (shared map[string][]byte, authority *tls.Certificate, err error) {
	for _, file := range []string{authorityCertificate, authorityKey, coordinatorToken, treeToken} {
		if w.has(hostsDir) && !w.has(file) {
			return nil, nil, fmt.Errorf("%s has %s but no %s, and with a new one hosts could not join those; put it back, or name a new directory", w.dir, hostsDir, file)
		}
	}
	if authority, err = w.authority(plan.Cluster.Name); err != nil {
		return nil, nil, err
	}
	shared = map[string][]byte{}
	for _, file := range plan.tokenFiles() {
		if shared[file], err = w.keepOrMake(file, makeToken); err != nil {
			return nil, nil, err
		}
	}
	shared[authorityCertificate], err = os.ReadFile(filepath.Join(w.dir, authorityCertificate))
	return shared, authority, err
}

func makeToken() ([]byte, error) { return []byte(rand.Text() + "\n"), nil }

// host writes the files of the host that has these daemons.
func (w *writer) host(plan *Plan, daemons []*Daemon, shared map[string][]byte) error {
	host := daemons[0].Host
	files := map[string][]byte{authorityCertificate: shared[authorityCertificate], treeToken: shared[treeToken]}
	for _, d := range daemons {
		var sharing []byte
		if d.tokenFile == coordinatorToken {
			sharing = plan.sharing()
			for user := range plan.Users {
				files[userTokenCopy(user)] = shared[UserToken(user)]
			}
		}
		if err := w.properties(ofHost(host, d.File), []byte(d.properties.String()), sharing); err != nil {
			return err
		}
		files[d.tokenFile], files[unitList] = shared[d.tokenFile], append(files[unitList], d.Unit+"\n"...)
	}
	for _, file := range slices.Sorted(maps.Keys(files)) {
		if err := w.put(ofHost(host, file), files[file]); err != nil {
			return err
		}
	}
	return nil
}

// properties writes a daemon's file if there is none, and otherwise only its users and teams.
func (w *writer) properties(file string, planned, sharing []byte) error {
	found, err := w.keepOrMake(file, func() ([]byte, error) { return slices.Concat(planned, sharing), nil })
	if err != nil {
		return err
	}
	before, after, err := cutSharing(found)
	if err != nil {
		return fmt.Errorf("%s: %w", filepath.Join(w.dir, file), err)
	}
	if !bytes.Equal(slices.Concat(before, after), planned) {
		w.Differing = append(w.Differing, file)
	}
	return w.put(file, slices.Concat(before, sharing, after))
}

func ofHost(host, file string) string { return filepath.Join(hostsDir, host, file) }

func export(name, value string) string {
	return "export " + name + "='" + strings.ReplaceAll(value, "'", `'\''`) + "'\n"
}

func (w *writer) has(file string) bool {
	_, err := os.Stat(filepath.Join(w.dir, file))
	return err == nil
}

// keepOrMake returns a file's content, which it first makes if there is no such file.
func (w *writer) keepOrMake(file string, produce func() ([]byte, error)) ([]byte, error) {
	content, err := os.ReadFile(filepath.Join(w.dir, file))
	if !errors.Is(err, fs.ErrNotExist) {
		return content, err
	}
	if content, err = produce(); err != nil {
		return nil, err
	}
	return content, w.put(file, content)
}

// put writes a private file by renaming, so that a run cut short leaves no half of one to be kept.
func (w *writer) put(file string, content []byte) error {
	path := filepath.Join(w.dir, file)
	if old, err := os.ReadFile(path); err == nil && bytes.Equal(old, content) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".draft-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.Write(content)
	if err := errors.Join(err, draft.Close()); err != nil {
		return err
	}
	w.Written = append(w.Written, file)
	return os.Rename(draft.Name(), path)
}
