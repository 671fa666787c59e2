package protocol

import "strings"

// Overlay returns the variables of over, and those of under that it does not set. Each is NAME=value.
func Overlay(under, over []string) []string {
	set, all := make(map[string]bool, len(over)), make([]string, 0, len(under)+len(over))
	for _, variable := range over {
		name, _, _ := strings.Cut(variable, "=")
		set[name] = true
	}
	for _, variable := range under {
		if name, _, _ := strings.Cut(variable, "="); !set[name] {
			all = append(all, variable)
		}
	}
	return append(all, over...)
}
