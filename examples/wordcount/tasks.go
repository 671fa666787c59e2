package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"hash/crc32"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"unicode"
)

// counts is how often each word occurs.
type counts map[string]int

// mapResult is a map task's TASK_RESULT. That is small, so it says where the data is.
type mapResult struct {
	File    string `json:"file"`
	Entries int    `json:"entries"`
}

// mapFiles counts the words of the files in TASK_INPUTS.
func mapFiles() error {
	names, err := os.ReadFile(os.Getenv("TASK_INPUTS"))
	if err != nil {
		return err
	}
	seen := counts{}
	for name := range strings.Lines(string(names)) {
		text, err := os.ReadFile(strings.TrimSuffix(name, "\n"))
		if err != nil {
			return err
		}
		for word := range strings.FieldsFuncSeq(string(text), func(r rune) bool { return !unicode.IsLetter(r) }) {
			seen[strings.ToLower(word)]++
		}
	}
	// Each attempt has a file of its own, and only that of the one that succeeds is ever read.
	file := filepath.Join(*shared, os.Getenv("TASK_ID")+"-"+os.Getenv("TASK_ATTEMPT"))
	return errors.Join(write(file, seen), write(os.Getenv("TASK_RESULT"), mapResult{File: file, Entries: len(seen)}))
}

func write[T counts | mapResult](file string, value T) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return os.WriteFile(file, encoded, 0o600)
}

// reduce prints the totals of the words whose hash falls to this task.
func reduce() error {
	index, indexErr := strconv.ParseUint(os.Getenv("TASK_INDEX"), 10, 32)
	count, countErr := strconv.ParseUint(os.Getenv("TASK_COUNT"), 10, 32)
	upstream, err := os.ReadFile(os.Getenv("TASK_UPSTREAM"))
	if err := errors.Join(indexErr, countErr, err); err != nil {
		return err
	}
	total := counts{}
	for line := range bytes.Lines(upstream) {
		var mapped struct{ Result mapResult }
		if err := json.Unmarshal(line, &mapped); err != nil {
			return err
		}
		encoded, err := os.ReadFile(mapped.Result.File)
		if err != nil {
			return err
		}
		var part counts
		if err := json.Unmarshal(encoded, &part); err != nil {
			return err
		}
		for word, n := range part {
			if uint64(crc32.ChecksumIEEE([]byte(word)))%count == index {
				total[word] += n
			}
		}
	}
	return json.NewEncoder(os.Stdout).Encode(total)
}
