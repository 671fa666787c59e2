package config

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"
)

const plain = `# A node.
name = n1
data.dir = /srv/café
auth.token = secret
tier.parent = http://127.0.0.1:1, \
    http://127.0.0.1:2
tier.labels.Rack = ${X}
node.memory = 1536MiB
node.log_limit = 512MiB
tls.disabled = true
history.keep = 90m
`

func inUTF16(text string, bigEndian bool) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		if bigEndian {
			unit = unit<<8 | unit>>8
		}
		data = append(data, byte(unit), byte(unit>>8))
	}
	return string(data)
}

func TestEveryWayOfSavingGivesTheSameSettings(t *testing.T) {
	want := load(t, TierMaster, inFile(t, plain)).Effective()
	for _, line := range []string{"data.dir = /srv/café", "tier.labels.Rack = ${X}", "node.memory = 1.5GiB", "tier.parent = http://127.0.0.1:1, http://127.0.0.1:2"} {
		if !strings.Contains(want, line+"\n") {
			t.Fatalf("no line %q in\n%s", line, want)
		}
	}
	with := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(plain) }
	for name, text := range map[string]string{
		"BOM":                "\ufeff" + strings.TrimPrefix(plain, "# A node.\n"),
		"CRLF":               with("\n", "\r\n"),
		"CR":                 with("\n", "\r"),
		"UTF-16LE":           inUTF16("\ufeff"+with("\n", "\r\n"), false),
		"UTF-16BE":           inUTF16("\ufeff"+plain, true),
		"UTF-16 with no BOM": inUTF16(plain, false),
		"Latin-1":            with("é", "\xe9"),
		"one Latin-1 line":   with("A node", "Un n\xf6ud"),
		"colons":             with(" = ", ":"),
		"spaces":             with(" = ", " \t"),
		"! comments":         with("#", "  ! not continued \\\n!"),
		"trailing spaces":    with("\n", " \t\n"),
		"no last newline":    strings.TrimSpace(plain),
		"escapes":            with("é", `\u00E9`, "http:", `http\:`),
		"other cases":        with("name", "NAME", "data.dir", "Data.Dir", "tier.labels", "TIER.LABELS", "true", "TRUE", "90m", "90M"),
		"other units":        with("1536MiB", "1.5 GiB", "512MiB", "512m", "true", "yes", "90m", "1h 30m"),
	} {
		t.Run(name, func(t *testing.T) {
			same(t, "the result", load(t, TierMaster, inFile(t, text)).Effective(), want)
		})
	}
}

func TestShippedConfigsLoad(t *testing.T) {
	files, err := filepath.Glob("../../configs/*.properties")
	if err != nil || len(files) < 7 {
		t.Fatalf("found %q, %v", files, err)
	}
	coordinators := regexp.MustCompile(`coordinator|realtime|batch|staging`)
	addresses := map[string]string{}
	for _, file := range files {
		daemon := TierMaster
		if coordinators.MatchString(filepath.Base(file)) {
			daemon = Coordinator
		}
		s := load(t, daemon, Sources{File: file, Environ: []string{"TASKTIER_AUTH_TOKEN=secret"}})
		same(t, file+"'s warnings", s.Warnings, nil)
		same(t, "the other file with "+file+"'s address", addresses[s.HTTP.Address], "")
		addresses[s.HTTP.Address] = file
	}
}

// FuzzProperties checks that any file gives settings or an error, and that Line writes what is read back.
func FuzzProperties(f *testing.F) {
	f.Add([]byte(plain), "a key", " a\\value\n")
	f.Add([]byte(inUTF16("\ufeffroutes.r.match.k:\\ud83d\\ude00\\\r\n\ntiers.t.urls http://h", true)), "#=", "=\u00a0")
	f.Fuzz(func(t *testing.T, data []byte, key, value string) {
		for _, daemon := range []Daemon{Coordinator, TierMaster} {
			l := newLoader(daemon, "f")
			layer := map[string]any{}
			_ = l.Decode(data, layer)
			for _, e := range layer {
				// A twin would have the fuzzer open files.
				if e := e.(entry); !e.file && e.text != "" {
					l.apply(e)
				}
			}
			_ = l.settings.Effective()
		}
		if key == "" || !utf8.ValidString(key) || !utf8.ValidString(value) || strings.Contains(key+value, "\x00") {
			return
		}
		got, err := parseProperties("f", []byte(Line(key, value)))
		if err != nil || len(got) != 1 || got[0] != (property{key: key, value: value, line: 1}) {
			t.Fatalf("%q came back as %+v, %v", Line(key, value), got, err)
		}
	})
}
