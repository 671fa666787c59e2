package client

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"

	"github.com/tasktier/tasktier/task"
)

// PutFile stores a file for the caller's team, and returns the digest by which a task.File names it. Write
// gives the file's bytes, and must give the same each time that it is called: once to find the digest, and
// again for each try at sending them, unless the team has the file already.
func (c *Client) PutFile(ctx context.Context, write func(io.Writer) error) (digest string, err error) {
	sum := sha256.New()
	size := &tally{w: sum}
	if err := write(size); err != nil {
		return "", err
	}
	digest = digestOf(sum)
	if err := c.do(ctx, request{method: http.MethodHead, path: path("files", digest)}); err == nil || errors.Is(err, ErrUnavailable) {
		return digest, err
	}
	// After any other refusal this one gets the reason, which a reply to HEAD has no room for.
	return digest, c.persist(ctx, func(base string) (bool, error) {
		reader, writer := io.Pipe()
		written := make(chan error, 1)
		go func() {
			sent := &tally{w: writer}
			err := write(sent)
			if err == nil && sent.bytes != size.bytes {
				err = errChanged
			}
			_ = writer.CloseWithError(err)
			written <- err
		}()
		reply, err := c.send(ctx, base, request{method: http.MethodPut, path: path("files", digest), raw: reader, rawBytes: size.bytes}, nil)
		if _ = reader.Close(); err == nil {
			reply.Body.Close()
		}
		if failure := <-written; failure != nil && !errors.Is(failure, io.ErrClosedPipe) {
			return false, final{failure}
		}
		if p, refused := errors.AsType[*Problem](err); refused && p.Field == "digest" {
			return false, final{errChanged}
		}
		return false, err
	})
}

var errChanged = errors.New("it changed while it was being sent; send it again")

func digestOf(sum hash.Hash) string { return fmt.Sprintf("sha256:%x", sum.Sum(nil)) }

// File copies a file of the caller's team to w, and checks it against its digest.
func (c *Client) File(ctx context.Context, digest string, w io.Writer) error {
	return c.download(ctx, path("files", digest), digest, w)
}

// Outputs copies to w the tar of a finished task's outputs, which is empty if it made none.
func (c *Client) Outputs(ctx context.Context, status task.Status, w io.Writer) error {
	digest := ""
	if status.Outputs != nil {
		digest = status.Outputs.Digest
	}
	return c.download(ctx, path("tasks", status.ID, "outputs"), digest, w)
}

// download carries on from the byte that it had reached if the connection breaks.
func (c *Client) download(ctx context.Context, route, digest string, w io.Writer) error {
	sum := sha256.New()
	out := &tally{w: io.MultiWriter(w, sum)}
	err := c.persist(ctx, func(base string) (bool, error) {
		reply, err := c.send(ctx, base, request{method: http.MethodGet, path: route}, nil)
		if err != nil {
			return false, err
		}
		defer reply.Body.Close()
		before := out.bytes
		if _, err = io.CopyN(io.Discard, reply.Body, before); err == nil {
			_, err = io.Copy(out, reply.Body)
		}
		return out.bytes > before, err
	})
	if err == nil && digest != "" && digestOf(sum) != digest {
		return fmt.Errorf("the file %s came with another digest, so it is damaged in the store or was on its way", digest)
	}
	return err
}
