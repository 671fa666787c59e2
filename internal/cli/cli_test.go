package cli

import (
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/tasktier/tasktier/task"
)

func TestEveryCommandHasAnExampleAndIsInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../docs/cli.md")
	if err != nil {
		t.Fatal(err)
	}
	var check func(cmd *cobra.Command)
	check = func(cmd *cobra.Command) {
		if !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
		for _, sub := range cmd.Commands() {
			if name := sub.Name(); !strings.Contains(string(manual), "`tierctl "+name) && !strings.Contains(string(manual), "`"+name+"`") {
				t.Errorf("docs/cli.md lacks %s", sub.CommandPath())
			}
			check(sub)
		}
	}
	check((&app{screen: newScreen(io.Discard)}).root())
}

func TestATableCannotMoveTheCursorAndLinesUp(t *testing.T) {
	table := newTable("A", "B")
	table.add("\x1b[2J\r\n", "\u009b\u202e")
	table.add("日本語", "é")
	want := []string{
		`A            B`,
		`\x1b[2J\r\n  \u009b\u202e`,
		`日本語       é`,
	}
	if got := table.lines(); !slices.Equal(got, want) {
		t.Errorf("got\n%s", strings.Join(got, "\n"))
	}
}

func TestALineBecomesArguments(t *testing.T) {
	const line = `a "b" {} $c`
	for _, c := range []struct{ command, want []string }{
		{nil, []string{"sh", "-c", line}},
		{[]string{"echo", "-n"}, []string{"echo", "-n", line}},
		{[]string{"cp", "-p", "{}", "--", "{}.{}"}, []string{"cp", "-p", line, "--", line + "." + line}},
		{[]string{"./{}", "x"}, []string{"sh", "-c", `exec "$0" "$@"`, "./" + line, "x"}},
	} {
		shared, rest := lineCommand(c.command)
		if got := slices.Concat(shared, rest(line)); !slices.Equal(got, c.want) {
			t.Errorf("%q gave %q", c.command, got)
		}
	}
}

func TestLinesAsPeopleSaveThem(t *testing.T) {
	want := []line{{1, "café"}, {4, " b "}}
	for _, text := range []string{"café\n\n\n b ", "\ufeffcafé\r\n\r\n \t\r\n b \r\n\r\n", "caf\xe9\r\r\r b \r"} {
		if got, err := splitLines("f", []byte(text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q gave %+v, %v", text, got, err)
		}
	}
	for _, text := range []string{"one\x00two\x00", "1\x002\x003\x00", "1\x002\x0010\x0011\x00", "1\x002\x003"} {
		if got, err := splitLines("f", []byte(text)); err == nil || !strings.Contains(err.Error(), "add -0") {
			t.Errorf("%q gave %+v, %v", text, got, err)
		}
	}
	if got, err := splitLines("f", []byte("1\x00\n\x002\x00")); err != nil || !slices.Equal(got, []line{{1, "1"}, {2, "2"}}) {
		t.Errorf("UTF-16 with no mark gave %+v, %v", got, err)
	}
	if got, err := splitAtNUL("f", []byte("1\x00a\r\nb\x00\x00 \x00")); err != nil || !slices.Equal(got, []line{{1, "1"}, {2, "a\r\nb"}, {4, " "}}) {
		t.Errorf("-0 gave %+v, %v", got, err)
	}
}

func TestALineThatIsNotUTF8IsWarnedOf(t *testing.T) {
	var notes strings.Builder
	a := &app{in: strings.NewReader("café\r\n\r\ncaf\xe9\r\n"), screen: newScreen(&notes)}
	if _, lines, err := a.readLines(arrayFlags{eachLine: "-"}); err != nil || len(lines) != 2 {
		t.Fatalf("got %+v, %v", lines, err)
	}
	if got := notes.String(); !strings.HasPrefix(got, "warning: standard input:3 is not UTF-8") || strings.Count(got, "\n") != 1 {
		t.Errorf("the notes are %q", got)
	}
}

func TestAFittedTableLosesNothing(t *testing.T) {
	table := newTable("STAGE", "STATE")
	table.add("a", "waits for the stage 日本語日本語日本語日本語")
	want := []string{"STAGE  STATE", "a      waits for the", "       stage", "       日本語日本語日", "       本語日本語"}
	if got := table.fitted(22).lines(); !slices.Equal(got, want) {
		t.Errorf("got\n%s", strings.Join(got, "\n"))
	}
}

func TestManyLinesFitTheLimitOnARequest(t *testing.T) {
	lines := make([]line, 200_000)
	for i := range lines {
		lines[i] = line{number: 2 * i, text: fmt.Sprintf("%0130d", i)}
	}
	stages, err := lineStages(task.Stage{Name: "run"}, lines, stageBytes)
	if err != nil || len(stages) != 2 || stages[0].Size()+stages[1].Size() != len(lines) {
		t.Fatalf("got %d stages, %v", len(stages), err)
	}
	first := lines[stages[0].Size()]
	if got := stages[1].Partitions[0].Args[0]; got != first.text {
		t.Errorf("the second stage starts with %s", got)
	}
	if got := (array{stages: stages, lines: lines}).origin("run2", 0); !strings.HasPrefix(got, fmt.Sprintf("line %d:", first.number)) {
		t.Errorf("its first task is said to come from %s", got)
	}
}
