package taskfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
)

// maxDepth is far beyond any document's, and keeps a hostile one off the stack.
const maxDepth = 64

// jsonReader gives JSON the same tree as YAML, with lines, so that one decoder serves both.
type jsonReader struct {
	*json.Decoder
	text         string
	offset, line int
}

// parseJSON takes one value, or several as in JSON Lines.
func parseJSON(text string) (roots []*yaml.Node, err error) {
	r := &jsonReader{Decoder: json.NewDecoder(strings.NewReader(text)), text: text, line: 1}
	r.UseNumber()
	for strings.TrimSpace(text[r.offset:]) != "" {
		root, err := r.value(0)
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			err = errors.New("it ends before its last bracket or quote is closed")
		}
		if err != nil {
			r.advance()
			return nil, fmt.Errorf("line %d is not valid JSON: %w", r.line, err)
		}
		roots = append(roots, root)
	}
	return roots, nil
}

func (r *jsonReader) advance() {
	offset := int(r.InputOffset())
	r.line += strings.Count(r.text[r.offset:offset], "\n")
	r.offset = offset
}

func (r *jsonReader) value(depth int) (*yaml.Node, error) {
	token, err := r.Token()
	if err != nil {
		return nil, err
	}
	r.advance()
	node := &yaml.Node{Kind: yaml.ScalarNode, Line: r.line}
	switch token := token.(type) {
	case nil:
		node.Tag = "!!null"
	case string:
		node.Tag, node.Value = "!!str", token
	case json.Delim:
		if node.Kind = yaml.SequenceNode; token == '{' {
			node.Kind = yaml.MappingNode
		}
		return node, r.children(node, depth)
	default:
		node.Value = fmt.Sprint(token)
	}
	return node, nil
}

func (r *jsonReader) children(node *yaml.Node, depth int) error {
	if depth > maxDepth {
		return errors.New("it is nested too deeply")
	}
	for r.More() {
		child, err := r.value(depth + 1)
		if err != nil {
			return err
		}
		node.Content = append(node.Content, child)
	}
	_, err := r.Token()
	r.advance()
	return err
}
