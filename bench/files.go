package main

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tasktier/tasktier/task"
)

const (
	spreadZones, spreadNodes = 2, 4
	cachedTasks, cachedFiles = 1000, 20
)

// noise writes bytes that nothing can compress, and the same for one seed.
func noise(w io.Writer, seed byte, size int) error {
	_, err := io.CopyN(w, rand.NewChaCha8([32]byte{seed}), int64(size))
	return err
}

// spread times one large file's way to every node. It needs twenty times the file's size on disk.
func (b *bench) spread(ctx context.Context) error {
	size := b.size(1<<30, mib)
	var ours, plain, copies, growth samples
	for range b.rounds {
		took, err := copyByHTTP(ctx, size)
		if err != nil {
			return err
		}
		plain.add(took.Seconds())
		err = b.withTree(ctx, layout{zones: spreadZones, nodes: spreadNodes, slots: 1}, func(ctx context.Context, t *tree) error {
			before, err := t.peaks()
			if err != nil {
				return err
			}
			took, err := t.spreadFile(ctx, size)
			if err != nil {
				return err
			}
			ours.add(took.Seconds())
			after, err := t.peaks()
			most := 0.0
			for i := range after {
				most = max(most, after[i]-before[i])
			}
			growth.add(most / mib)
			sent, sentErr := t.metric(ctx, "tasktier_file_sent_bytes_total")
			copies.add(sent / float64(size))
			return errors.Join(err, sentErr)
		})
		if err != nil {
			return err
		}
	}
	b.add(task.Size(size).String()+" to 8 nodes in 2 zones: time against plain HTTP copies", ours.median()/plain.median(), "×", atMost(1.5), "%v s against %v", ours, plain)
	b.add("… copies that the coordinator sends", copies.median(), "", atMost(1), "%v", copies)
	b.add("… most that a daemon grows", growth.median(), " MiB", atMost(64), "%v, by peak resident memory", growth)
	return nil
}

// spreadFile stores a file, and times a task on each node that checks the size of its own copy.
func (t *tree) spreadFile(ctx context.Context, size int) (time.Duration, error) {
	digest, err := t.PutFile(ctx, func(w io.Writer) error { return noise(w, 0, size) })
	if err != nil {
		return 0, err
	}
	stage := task.Stage{Name: "all", Task: task.Spec{
		Command: []string{"sh", "-c", `test "$(stat -c %s f)" = ` + strconv.Itoa(size)}, Files: []task.File{{Digest: digest, Path: "f"}},
	}}
	for n := range spreadZones * spreadNodes {
		stage.Partitions = append(stage.Partitions, task.Partition{Node: fmt.Sprint("n", n)})
	}
	return t.runJob(ctx, task.Job{Stages: []task.Stage{stage}})
}

// peaks returns each daemon's peak resident memory so far, in bytes.
func (t *tree) peaks() (all []float64, err error) {
	for _, m := range t.members {
		value, readErr := labelled(fmt.Sprintf("/proc/%d/status", m.pid), "VmHWM")
		kib, parseErr := strconv.ParseFloat(strings.TrimSuffix(value, " kB"), 64)
		all, err = append(all, kib*1024), errors.Join(err, readErr, parseErr)
	}
	return all, err
}

func (t *tree) metric(ctx context.Context, name string) (value float64, err error) {
	var page strings.Builder
	if err := download(ctx, t.first(coordinatorLevel).url+"/metrics", t.token, &page); err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(page.String(), "\n"+name+" ")
	_, err = fmt.Sscan(rest, &value)
	return value, err
}

func download(ctx context.Context, url, token string, to io.Writer) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("GET %s: %s", url, response.Status)
	}
	_, err = io.CopyBuffer(to, response.Body, make([]byte, 256<<10))
	return err
}

// copyByHTTP times the tree's hops with a file server: each is a GET into a file, with its SHA-256 checked, and
// those below one file run at once. Unlike a task, a node gets no second copy of its own.
func copyByHTTP(ctx context.Context, size int) (time.Duration, error) {
	dir, err := os.MkdirTemp("", "tasktier-bench-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)
	save := func(name string, write func(io.Writer) error) (sum string, err error) {
		file, err := os.Create(filepath.Join(dir, name))
		if err != nil {
			return "", err
		}
		hash := sha256.New()
		err = errors.Join(write(io.MultiWriter(file, hash)), file.Close())
		return string(hash.Sum(nil)), err
	}
	want, err := save("store", func(w io.Writer) error { return noise(w, 0, size) })
	listener, listenErr := net.Listen("tcp", "127.0.0.1:0")
	if err := errors.Join(err, listenErr); err != nil {
		return 0, err
	}
	server := &http.Server{Handler: http.FileServer(http.Dir(dir)), ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // It ends with Close.
	defer server.Close()

	var below func(from string, widths ...int) error
	below = func(from string, widths ...int) error {
		var group errgroup.Group
		for i := 0; len(widths) > 0 && i < widths[0]; i++ {
			group.Go(func() error {
				name := fmt.Sprint(from, "-", i)
				got, err := save(name, func(w io.Writer) error { return download(ctx, "http://"+listener.Addr().String()+"/"+from, "", w) })
				if err != nil || got != want {
					return errors.Join(errors.New("a plain copy failed"), err)
				}
				return below(name, widths[1:]...)
			})
		}
		return group.Wait()
	}
	began := time.Now()
	err = below("store", 1, spreadZones, spreadNodes)
	return time.Since(began), err
}

// smallFolder writes a tar of cachedFiles files that hold a MiB between them.
func smallFolder(w io.Writer) error {
	archive := tar.NewWriter(w)
	for i := range cachedFiles {
		header := &tar.Header{Name: fmt.Sprint("file", i), Size: mib / cachedFiles, Mode: 0o644}
		if err := errors.Join(archive.WriteHeader(header), noise(archive, byte(i), int(header.Size))); err != nil {
			return err
		}
	}
	return archive.Close()
}

// cached compares tasks whose files their node has already with tasks that have none.
func (b *bench) cached(ctx context.Context) error {
	n := b.size(cachedTasks, slots)
	var with, without throughput
	for range b.rounds {
		err := b.withTree(ctx, layout{}, func(ctx context.Context, t *tree) error {
			digest, err := t.PutFile(ctx, smallFolder)
			files := []task.File{{Digest: digest, Path: ".", Unpack: true}}
			run := func(n int, files []task.File, into *throughput) error {
				job := array(n, nothing)
				job.Stages[0].Task.Files = files
				return t.timeJob(ctx, job, into)
			}
			if err == nil {
				err = run(slots, files, &throughput{})
			}
			return errors.Join(err, run(n, nil, &without), run(n, files, &with))
		})
		if err != nil {
			return err
		}
	}
	b.add(count(n)+" tasks with a cached 1 MiB folder of 20 files: rate against tasks with none", with.rates.median()/without.rates.median(), "×", atLeast(0.5),
		"%v tasks/s against %v", with.rates, without.rates)
	b.note("CPU time of a task with that folder, in µs: %s. With none: %s.", with.profile(), without.profile())
	return nil
}
