package config

import (
	"errors"
	"strings"
	"time"
)

// Files is a coordinator's file store.
type Files struct {
	// Store is a directory or an s3:// URL. It is empty if it was not set.
	Store            string
	Endpoint, Region string
	MaxSize          int64
	Grace            time.Duration
	// Logs is logs.archive.
	Logs string
}

// Cache is a tier master's.
type Cache struct{ Limit int64 }

func init() {
	extend(func() extension { return &Files{} })
	extend(func() extension { return &Cache{} })
}

// Files returns a coordinator's settings for its file store.
func (s *Settings) Files() *Files { return extensionOf[*Files](s) }

// Cache returns a tier master's settings for its cache.
func (s *Settings) Cache() *Cache { return extensionOf[*Cache](s) }

func (f *Files) section(s *Settings) section {
	return section{title: "A coordinator's files", only: Coordinator, check: func() error { return f.check(s) }, keys: []key{
		one("files.store", &f.Store, checked(parseStore), "",
			"A directory, or `s3://bucket/prefix`; by default `files` in `data.dir`. Replicas need one that they share, or they refuse files."),
		one("files.endpoint", &f.Endpoint, anyText, "", "The URL of an S3 server other than Amazon's. Credentials come from the AWS SDK's usual sources."),
		one("files.region", &f.Region, anyText, "", "The bucket's region, if the SDK's sources name none or another."),
		one("files.max_size", &f.MaxSize, byteSize, "10GiB", "The most that one file may be, packed or unpacked. A task's outputs are one file."),
		one("files.grace", &f.Grace, period, "1h", "How long a file stays that nothing names: the time to submit after sending it."),
		one("logs.archive", &f.Logs, oneOf("failed", "all", "none"), "failed",
			"What the store keeps of tasks' output: the last 64 KiB of each stream of a `failed` attempt, `all` streams whole, or `none`."),
	}}
}

func parseStore(text string) (string, error) {
	scheme, rest, isURL := strings.Cut(text, "://")
	if bucket, _, _ := strings.Cut(rest, "/"); isURL && (scheme != "s3" || bucket == "") {
		return "", errors.New("must be a directory, or s3://bucket/prefix; the address of an S3 server goes in files.endpoint")
	}
	return text, nil
}

func (f *Files) check(s *Settings) error {
	switch {
	case f.Endpoint != "" && !strings.HasPrefix(f.Store, "s3://"):
		return s.fault("files.endpoint", "is for a files.store of the form s3://bucket/prefix")
	case f.Endpoint != "" && !strings.HasPrefix(f.Endpoint, "http://") && !strings.HasPrefix(f.Endpoint, "https://"):
		return s.fault("files.endpoint", "must be an http or https URL")
	case f.Grace < time.Second:
		return s.fault("files.grace", "must be 1s or more")
	case f.Store == "" && len(s.Replicas) > 1 && s.given("logs.archive") && f.Logs != "none":
		return s.fault("logs.archive", "needs a files.store that the replicas share")
	}
	return nil
}

func (c *Cache) section(*Settings) section {
	return section{title: "A tier master's cache", only: TierMaster, keys: []key{
		one("cache.limit", &c.Limit, byteSize, "20GiB", "Files, images and set-ups that are kept for later tasks. The least recently used that no task needs go first."),
	}}
}
