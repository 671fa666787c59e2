package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestALostTaskAndADoubledOneAreCaught(t *testing.T) {
	file := filepath.Join(t.TempDir(), "starts")
	if err := os.WriteFile(file, []byte("0\n2\n2\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := checkStarts(file, 3); err == nil || !strings.Contains(err.Error(), "1 lost and 1 run twice") {
		t.Errorf("got %v", err)
	}
}
