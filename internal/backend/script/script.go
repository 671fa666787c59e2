// Package script owns the POSIX shell script in which an attempt runs under a batch manager, and
// the verdict that it leaves. The script sets up the environment and the files, keeps the timeout,
// and records how the command really ended, which such managers forget or never know.
//
// It runs in a directory of its own, and leaves stdout, stderr, result and end there.
package script

import (
	_ "embed"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/tasktier/tasktier/internal/backend/managed"
)

//go:embed supervise.sh
var supervise string

// Options fit the script to a manager. They are shell, and never hold a user's text.
type Options struct {
	// Before runs first. It may set tt_out, the directory for the files that are left, and tt_all,
	// to which SIGTERM is sent to reach every process of the unit.
	Before string
	// After runs once the verdict is written, with the command's status in tt_code.
	After string
	// Isolate keeps the manager's environment from the task, but for its choice of GPUs.
	Isolate bool
}

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Quote returns text as one word of shell. The text must hold no NUL.
func Quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// Render returns the script for w, which holds its secrets. Every value in it is quoted, and is
// handled only by the shell's builtins, so none shows in the arguments of a process.
func Render(w managed.Work, o Options) []byte {
	var b strings.Builder
	fmt.Fprintf(&b, "#!/bin/sh\ntt_out=$PWD tt_all=-$$\n%s\n", o.Before)
	fmt.Fprintf(&b, "tt_timeout=%.3f tt_grace=%.3f\n", w.Timeout.Seconds(), w.KillGrace.Seconds())
	fmt.Fprintf(&b, "(umask 077 && printf %%s %s >launch) || exit\n", Quote(launcher(w)))
	if w.Inputs != nil {
		fmt.Fprintf(&b, "printf %%s %s >inputs || exit\n", Quote(string(w.Inputs)))
	}
	if w.Upstream != nil {
		fmt.Fprintf(&b, "printf %%s %s >upstream || exit\n", Quote(string(w.Upstream)))
	}
	if o.Isolate {
		b.WriteString(`set -- env -i "HOME=$HOME" ${CUDA_VISIBLE_DEVICES+"CUDA_VISIBLE_DEVICES=$CUDA_VISIBLE_DEVICES"}` + "\n")
	} else {
		b.WriteString("set --\n")
	}
	fmt.Fprintf(&b, "%s%s\nexit \"$tt_code\"\n", supervise, o.After)
	return []byte(b.String())
}

// launcher becomes the command. It is given the script's directory and that for output.
func launcher(w managed.Work) string {
	var b strings.Builder
	b.WriteString(`exec </dev/null >>"$2/stdout" 2>>"$2/stderr"
echo $$ >pid
trap ': >"$1/unstarted"' EXIT
rm -f launch
`)
	switch {
	case w.Dir == "":
		b.WriteString(`cd "$1/work" || exit` + "\n")
	case path.IsAbs(w.Dir):
		fmt.Fprintf(&b, "cd -- %s || exit\n", Quote(w.Dir))
	default:
		fmt.Fprintf(&b, `mkdir -p "$1/work/"%s && cd "$1/work/"%[1]s || exit`+"\n", Quote(w.Dir))
	}
	b.WriteString("unset OLDPWD\nexport PATH=" + defaultPath + "\n" + `[ -d "$HOME" ] || export HOME="$1/work"` + "\n")
	env := map[string]string{}
	maps.Copy(env, w.Env)
	maps.Copy(env, w.Secrets)
	var odd []string
	identifier := regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if identifier.MatchString(name) && !slices.Contains(shellsOwn, name) {
			fmt.Fprintf(&b, "export %s=%s\n", name, Quote(env[name]))
		} else {
			odd = append(odd, name+"="+env[name])
		}
	}
	b.WriteString(`export TASK_DIR="$1/work" TASK_RESULT="$2/result"` + "\n")
	if w.Inputs != nil {
		b.WriteString(`export TASK_INPUTS="$1/inputs"` + "\n")
	}
	if w.Upstream != nil {
		b.WriteString(`export TASK_UPSTREAM="$1/upstream"` + "\n")
	}
	// Bash runs no trap after an exec that fails, unless it is told to carry on.
	b.WriteString(`[ -z "$BASH_VERSION" ] || shopt -s execfail` + "\nexec")
	for _, word := range withVariables(odd, w.Command) {
		b.WriteString(" " + Quote(word))
	}
	return b.String() + "\n"
}

// shellsOwn are variables that some shell will not let a script set.
var shellsOwn = []string{"BASHOPTS", "BASH_VERSINFO", "BASH_VERSION", "EUID", "OPTIND", "PPID", "SHELLOPTS", "SHLVL", "UID", "_"}

// withVariables has env set those that a shell cannot.
func withVariables(variables, command []string) []string {
	if len(variables) == 0 {
		return command
	}
	if strings.Contains(command[0], "=") {
		// env would take the program for one more variable.
		variables = append(variables, "/usr/bin/nice", "-n", "0", "--")
	}
	return slices.Concat([]string{"/usr/bin/env", "--"}, variables, command)
}
