package engine

import (
	"slices"
	"strings"

	"github.com/tasktier/tasktier/task"
)

// SQLite has no three-part names, so system.runtime becomes its own schema. The comment lets the
// name of a result's column be put back as the user wrote it.
const (
	fullSchema = "system.runtime"
	ownSchema  = "main/*" + fullSchema + "*/"
)

// token is a piece of a query other than white space and comments.
type token struct {
	start, end int
	// name is an identifier or keyword, unquoted and in lower case; a mark such as "."; or, for a
	// string, empty.
	name string
}

// statement is a query, and what its text shows that vtab does not tell a table.
type statement struct {
	text string
	// literals has its strings, and beside has them by the name that they follow, as in node IN ('a', 'b').
	literals map[string]bool
	beside   map[string][]string
	// collates means that some equality may not be that of bytes.
	collates bool
}

// key is the same for any two texts that the statement may hold equal, as by NOCASE or RTRIM.
func (s *statement) key(text string) string {
	if s.collates {
		return strings.ToLower(strings.TrimRight(text, " "))
	}
	return text
}

func (s *statement) survey(query string, tokens []token) {
	s.literals, s.beside = map[string]bool{}, map[string][]string{}
	name := ""
	for _, t := range tokens {
		if written := query[t.start:t.end]; written[0] == '\'' {
			value := strings.ReplaceAll(strings.TrimSuffix(written[1:], "'"), "''", "'")
			s.literals[value], s.beside[name] = true, append(s.beside[name], value)
		} else if t.name != "" && t.name != "in" && inWord(t.name[0]) {
			name, s.collates = t.name, s.collates || t.name == "collate"
		}
	}
}

// translate returns the query as SQLite is to see it, or refuses one that is not a single SELECT.
func translate(query string) (s statement, _ error) {
	if len(query) > maxQueryBytes {
		return s, refuse("is longer than %s", task.Size(maxQueryBytes))
	}
	if strings.ContainsRune(query, 0) {
		return s, refuse("has a NUL character; write char(0) for one")
	}
	tokens := tokenize(query)
	isEnd := func(t token) bool { return query[t.start] == ';' }
	for len(tokens) > 0 && isEnd(tokens[len(tokens)-1]) {
		tokens = tokens[:len(tokens)-1]
	}
	switch {
	case len(tokens) == 0:
		return s, refuse("is empty; try SELECT * FROM system.runtime.nodes")
	case slices.Contains(otherStatements, tokens[0].name):
		return s, readOnly
	case slices.ContainsFunc(tokens, isEnd):
		return s, refuse("has more than one statement; SQL is read-only here, and takes one SELECT at a time")
	}
	var text strings.Builder
	copied := 0
	for i := 0; i+3 < len(tokens); i++ {
		if t := tokens[i:]; t[0].name == "system" && t[1].name == "." && t[2].name == "runtime" && t[3].name == "." {
			text.WriteString(query[copied:t[0].start] + ownSchema)
			copied = t[2].end
		}
	}
	s.text = text.String() + query[copied:tokens[len(tokens)-1].end]
	s.survey(query, tokens)
	return s, nil
}

// otherStatements only get their message here. It is the authorizer that keeps a query from writing.
var otherStatements = strings.Fields(`alter analyze attach begin commit create delete detach drop end explain
	insert pragma reindex release replace rollback savepoint update vacuum`)

func tokenize(query string) []token {
	var tokens []token
	for start, end := 0, 0; start < len(query); start = end {
		rest, name := query[start:], ""
		switch c := rest[0]; {
		case strings.IndexByte(" \t\n\r\f", c) >= 0:
			end = start + 1
			continue
		case strings.HasPrefix(rest, "--"):
			end = past(query, start+2, "\n")
			continue
		case strings.HasPrefix(rest, "/*"):
			end = past(query, start+2, "*/")
			continue
		case c == '\'':
			// A doubled quote does not end it.
			for end = start; end < len(query) && query[end] == '\''; {
				end = past(query, end+1, "'")
			}
		case c == '"' || c == '`' || c == '[':
			closer := strings.Replace(string(c), "[", "]", 1)
			end = past(query, start+1, closer)
			name = strings.TrimSuffix(query[start+1:end], closer)
		default:
			for end = start + 1; inWord(c) && end < len(query) && inWord(query[end]); {
				end++
			}
			name = query[start:end]
		}
		tokens = append(tokens, token{start, end, strings.ToLower(name)})
	}
	return tokens
}

// past returns the index after the next closer, or the text's length.
func past(text string, from int, closer string) int {
	if i := strings.Index(text[from:], closer); i >= 0 {
		return from + i + len(closer)
	}
	return len(text)
}

func inWord(c byte) bool {
	return c >= 0x80 || c == '_' || c == '$' || ('0' <= c && c <= '9') || ('a' <= c|0x20 && c|0x20 <= 'z')
}
