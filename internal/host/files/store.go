// Package files owns the bytes of a coordinator's files: the store that holds them, a directory or S3, how
// they get in and out of it for users and for tiers, and the removal of those that are no longer needed.
//
// A store holds HOME/v1/files/NAME and HOME/v1/logs/ATTEMPT.STREAM, where HOME is the coordinator's own.
// Its records say which file has which NAME.
package files

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// Store holds objects by names such as "a/b". One that is not there gives fs.ErrNotExist.
type Store interface {
	// Put returns once the object is durable. If reading fails, there is none.
	Put(ctx context.Context, name string, from io.Reader) error
	Open(ctx context.Context, name string) (io.ReadCloser, error)
	Size(ctx context.Context, name string) (int64, error)
	// Remove takes an object that is not there for removed.
	Remove(ctx context.Context, name string) error
	// List passes on the objects of a folder, some at a time.
	List(ctx context.Context, folder string, visit func([]Object) error) error
}

// Object is one that a store lists. Name is within its folder.
type Object struct {
	Name    string
	Written time.Time
}

const (
	listPage = 1000
	// partSuffix is in the name of an object that is being written.
	partSuffix = ".part"
)

// Dir is a Store in a directory, which is made when it is first written to.
type Dir string

func (d Dir) path(name string) string { return filepath.Join(string(d), name) }

// Put implements Store. What a crash leaves of it is listed, and so removed as any unwanted object is.
func (d Dir) Put(_ context.Context, name string, from io.Reader) error {
	path := d.path(name)
	if err := makeDurably(filepath.Dir(path)); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+partSuffix+"*")
	if err != nil {
		return err
	}
	if _, err = Write(file, from); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name())
		return err
	}
	return syncDir(filepath.Dir(path))
}

func makeDurably(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeDurably(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncDir(filepath.Dir(dir))
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// Open implements Store.
func (d Dir) Open(_ context.Context, name string) (io.ReadCloser, error) {
	return os.Open(d.path(name))
}

// Size implements Store.
func (d Dir) Size(_ context.Context, name string) (int64, error) {
	info, err := os.Stat(d.path(name))
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// Remove implements Store.
func (d Dir) Remove(_ context.Context, name string) error {
	if err := os.Remove(d.path(name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// List implements Store.
func (d Dir) List(_ context.Context, folder string, visit func([]Object) error) error {
	dir, err := os.Open(d.path(folder))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer dir.Close()
	for {
		found, err := dir.Readdir(listPage)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		objects := make([]Object, len(found))
		for i, info := range found {
			objects[i] = Object{info.Name(), info.ModTime()}
		}
		if err := visit(objects); err != nil {
			return err
		}
	}
}

// OpenStore returns the store at a directory or an s3:// URL. It calls nothing until it is used.
func OpenStore(ctx context.Context, location string, s3 S3Config) (Store, error) {
	if rest, isBucket := strings.CutPrefix(location, "s3://"); isBucket {
		bucket, prefix, _ := strings.Cut(rest, "/")
		return openBucket(ctx, bucket, prefix, s3)
	}
	dir, err := filepath.Abs(location)
	return Dir(dir), err
}
