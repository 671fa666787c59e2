package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/tasktier/tasktier/client"
	"github.com/tasktier/tasktier/task"
)

// goFiles follows links to directories, because Debian's Go installation is made of them.
func goFiles(root string) (files []string, err error) {
	seen := map[string]bool{}
	var walk func(dir string) error
	walk = func(dir string) error {
		dir, err := filepath.EvalSymlinks(dir)
		if err != nil || seen[dir] {
			return err
		}
		seen[dir] = true
		entries, err := os.ReadDir(dir)
		for _, entry := range entries {
			path := filepath.Join(dir, entry.Name())
			switch info, broken := os.Stat(path); {
			case err != nil || broken != nil:
			case info.IsDir():
				err = walk(path)
			case info.Mode().IsRegular() && strings.HasSuffix(path, ".go"):
				files = append(files, path)
			}
		}
		return err
	}
	if root, err = filepath.Abs(root); err == nil {
		err = walk(root)
	}
	if err == nil && len(files) == 0 {
		err = fmt.Errorf("%s has no .go file", root)
	}
	return files, err
}

// checkResults compares each task's result with a checksum made here.
func checkResults(ctx context.Context, c *client.Client, files []string) error {
	results, byNode := map[string]task.Run{}, map[string]int{}
	for filter := (task.Filter{Job: jobID, Limit: 1000}); ; {
		page, err := c.Tasks(ctx, filter)
		if err != nil {
			return err
		}
		for _, status := range page.Tasks {
			results[status.ID] = status.Run
			byNode[status.Path]++
		}
		if filter.Cursor = page.Next; page.Next == "" {
			break
		}
	}
	for index, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		id, want := fmt.Sprintf("%s.sum.%d", jobID, index), fmt.Sprintf(`"%x"`, sha256.Sum256(data))
		if got := results[id]; got.State != task.Success || string(got.Result) != want {
			return fmt.Errorf("%s, for %s, should give %s; it is %s %s %s with the result %s", id, file, want, got.State, got.Reason, got.Message, got.Result)
		}
	}
	for _, path := range slices.Sorted(maps.Keys(byNode)) {
		fmt.Printf("%s ran %d tasks.\n", path, byNode[path])
	}
	fmt.Printf("All %d checksums match those computed here.\n", len(files))
	return nil
}

// checkStarts reads the file to which each task added its index as it started.
func checkStarts(file string, tasks int) error {
	data, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	starts := map[string]int{}
	for _, index := range strings.Fields(string(data)) {
		starts[index]++
	}
	lost, twice := 0, 0
	for index := range tasks {
		if n := starts[strconv.Itoa(index)]; n == 0 {
			lost++
		} else if n > 1 {
			twice++
		}
	}
	verdict := fmt.Sprintf("the tasks' own record of their starts shows %d lost and %d run twice", lost, twice)
	if lost+twice > 0 {
		return errors.New(verdict)
	}
	fmt.Printf("Of %d tasks, %s.\n", tasks, verdict)
	return nil
}
