package taskfile

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

var (
	// The library reads YAML 1.2 as far as it matters here, but refuses to be told so.
	version12 = regexp.MustCompile(`(?m)^%YAML[ \t]+1\.2\b`)
	// lineBreak is what the library counts lines by.
	lineBreak     = regexp.MustCompile(`[\n\x{85}\x{2028}\x{2029}]`)
	unknownAnchor = regexp.MustCompile(`unknown anchor '(.*)' referenced`)
	// harmlessTags leave the text that follows them as it is.
	harmlessTags = []string{"!!str", "!!int", "!!float", "!!bool", "!!seq", "!!map", "!!merge"}
)

// unusedAnchorTag is given to a scalar that starts with an &name to which nothing refers. That is
// harmless unless text is expected of it.
const unusedAnchorTag = "!unused-anchor"

// syntaxError is a place where YAML's syntax would eat what was probably meant as text.
type syntaxError struct {
	line    int
	message string
}

func (e *syntaxError) Error() string { return e.message }

func parseYAML(text string) (roots []*yaml.Node, err error) {
	text = version12.ReplaceAllString(text, "%YAML 1.1")
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return roots, checkSyntax(text, roots)
		case err != nil:
			return nil, explainAlias(text, err)
		case len(document.Content) > 0 && !isNull(document.Content[0]):
			roots = append(roots, document.Content[0])
		}
	}
}

// explainAlias finds the line of an alias with no anchor, which the library leaves out.
func explainAlias(text string, err error) error {
	match := unknownAnchor.FindStringSubmatch(err.Error())
	if match == nil {
		return err
	}
	before, _, _ := strings.Cut(text, "*"+match[1])
	return &syntaxError{strings.Count(before, "\n") + 1, fmt.Sprintf("YAML reads *%s as an alias, and no &%[1]s comes before it; put it in quotes if it is text", match[1])}
}

// source is the lines of a file. The tree alone does not show all that the parser has passed over.
type source [][]rune

// at returns the start of what was written for a node.
func (s source) at(node *yaml.Node) string {
	if node.Line < 1 || node.Line > len(s) {
		return ""
	}
	line := s[node.Line-1]
	line = line[min(node.Column-1, len(line)):]
	return string(line[:min(len(line), 40)])
}

// checkSyntax refuses tags and nulls that stand where text was written, and marks unused anchors.
func checkSyntax(text string, roots []*yaml.Node) error {
	var lines source
	for _, line := range lineBreak.Split(text, -1) {
		lines = append(lines, []rune(line))
	}
	var anchored []*yaml.Node
	used := map[*yaml.Node]bool{}
	var visit func(parent *yaml.Node) error
	visit = func(parent *yaml.Node) error {
		for i, node := range parent.Content {
			if message := eaten(parent, i, lines.at(node)); message != "" {
				return &syntaxError{node.Line, message}
			}
			if used[node.Alias] = true; node.Anchor != "" && node.Kind == yaml.ScalarNode {
				anchored = append(anchored, node)
			}
			if err := visit(node); err != nil {
				return err
			}
		}
		return nil
	}
	err := visit(&yaml.Node{Content: roots})
	for _, node := range anchored {
		if !used[node] {
			node.Tag = unusedAnchorTag
		}
	}
	return err
}

// eaten says what the syntax has taken from a child of parent, or returns "".
func eaten(parent *yaml.Node, i int, written string) string {
	node := parent.Content[i]
	blank := node.Kind == yaml.ScalarNode && node.Value == "" && node.Style&^yaml.TaggedStyle == 0 && node.Anchor == ""
	isValue := parent.Kind == yaml.MappingNode && i%2 == 1
	word, _, _ := strings.Cut(strings.TrimSpace(strings.TrimPrefix(written, "&"+node.Anchor)), " ")
	switch tagged := node.Style&yaml.TaggedStyle != 0; {
	case tagged && !blank && slices.Contains(harmlessTags, node.Tag):
	case tagged || (node.Kind == yaml.ScalarNode && strings.HasPrefix(word, "!")):
		return fmt.Sprintf("YAML reads %q as a tag, and would drop it; put the value in quotes", word)
	case blank && isValue && len(word) > 1 && word[0] == '#':
		return fmt.Sprintf("YAML reads %q as a comment, which leaves %s empty; put the value in quotes", word, parent.Content[i-1].Value)
	case blank && isValue && parent.Style&yaml.FlowStyle != 0:
		return fmt.Sprintf(`%.60q has no value; put a value that holds a comma or a brace in quotes, and write "" for an empty one`, parent.Content[i-1].Value)
	case isValue && isNull(node) && node.Value == "null" && parent.Content[i-1].Style&yaml.DoubleQuotedStyle != 0:
		node.Value = "" // This is JSON's null, which is no word.
	}
	return ""
}

// checkText refuses a scalar of which YAML has made something other than the text that was written.
func checkText(node *yaml.Node, field string) error {
	switch {
	case node.Tag == unusedAnchorTag:
		return invalid(field, "starts with &%s, which YAML reads as an anchor and would drop; put the value in quotes", node.Anchor)
	case isNull(node) && node.Value != "":
		return invalid(field, "is %s, which YAML reads as no value; put it in quotes if it is text, or else leave the field out", node.Value)
	}
	return nil
}
