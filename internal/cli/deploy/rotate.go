package deploy

import (
	"cmp"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tasktier/tasktier/internal/config"
)

// nextSuffix names the file that has the new token, key or certificate while a rotation is under way.
// Where that stands among the ones in force tells which step is next, so a step that is cut short is taken again.
const nextSuffix = ".next"

// Rotation is the step that Rotate took.
type Rotation struct {
	File  string `json:"file"`
	Step  int    `json:"step"`
	Steps int    `json:"steps"`
}

// Rotate takes the next step in replacing one of a fleet's secrets, and passes it on as Write does.
func Rotate(dir string, plan *Plan, file string) (*Outcome, error) {
	choices := append(plan.tokenFiles(), authorityCertificate, hostCertificate)
	if !slices.Contains(choices, file) {
		return nil, fmt.Errorf("--rotate: %q is not one of %s, %s, %s, %s or %s", file,
			treeToken, coordinatorToken, UserToken("USER"), authorityCertificate, hostCertificate)
	}
	return write(dir, plan, func(w *writer) (err error) {
		w.Rotation = &Rotation{File: file, Step: 1, Steps: 3}
		switch {
		case !w.has(hostsDir):
			return fmt.Errorf("--rotate: %s has no fleet yet", w.dir)
		case file == hostCertificate:
			w.Rotation.Steps = 1
			return w.dropCertificates()
		case file == authorityCertificate:
			return w.rotateAuthority(plan)
		}
		return w.rotateToken(file)
	})
}

// advance returns what is in force after the next step, the one that is used first.
func (r *Rotation) advance(inForce []string, next string) []string {
	switch at := slices.Index(inForce, next); {
	case at < 0:
		return append(inForce, next)
	case at > 0:
		r.Step = 2
		return append([]string{next}, slices.Delete(inForce, at, at+1)...)
	}
	r.Step = 3
	return []string{next}
}

func (w *writer) rotateToken(file string) error {
	inForce, err := config.ReadTokens(filepath.Join(w.dir, file))
	if err != nil {
		return err
	}
	next, err := w.keepOrMake(file+nextSuffix, makeToken)
	if err != nil {
		return err
	}
	inForce = w.Rotation.advance(inForce, strings.TrimSpace(string(next)))
	if err := w.put(file, []byte(strings.Join(inForce, "\n")+"\n")); err != nil || w.Rotation.Step < 3 {
		return err
	}
	return w.remove(file + nextSuffix)
}

func (w *writer) rotateAuthority(plan *Plan) error {
	nextCertificate, nextKey := authorityCertificate+nextSuffix, authorityKey+nextSuffix
	next, err := w.pair(nextCertificate, nextKey, nil, authorityTemplate(plan.Cluster.Name))
	if err != nil {
		return err
	}
	key, keyErr := os.ReadFile(filepath.Join(w.dir, nextKey))
	text, err := os.ReadFile(filepath.Join(w.dir, authorityCertificate))
	if err = cmp.Or(err, keyErr); err != nil {
		return err
	}
	var inForce []string
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		inForce = append(inForce, string(pem.EncodeToMemory(block)))
	}
	inForce = w.Rotation.advance(inForce, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: next.Certificate[0]})))
	if w.Rotation.Step == 2 {
		if err := cmp.Or(w.dropCertificates(), w.put(authorityKey, key)); err != nil {
			return err
		}
	}
	if err := w.put(authorityCertificate, []byte(strings.Join(inForce, ""))); err != nil || w.Rotation.Step < 3 {
		return err
	}
	return w.remove(nextCertificate, nextKey)
}

// dropCertificates removes the hosts' keys and certificates, so that they are made again.
func (w *writer) dropCertificates() error {
	for _, d := range w.Daemons {
		if err := w.remove(ofHost(d.Host, hostCertificate), ofHost(d.Host, hostKey)); err != nil {
			return err
		}
	}
	return nil
}
