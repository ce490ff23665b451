package clusterfile

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// parseDocument returns the top mapping of a YAML or JSON file that is within the limits.
func parseDocument(data []byte) (*yaml.Node, *Problem) {
	if len(data) > MaxSize {
		return nil, fatalf(0, "the file is larger than the limit of %d MiB", MaxSize>>20)
	}
	text, problem := toUTF8(data)
	if problem != nil {
		return nil, problem
	}
	if countSeparators(text) > maxEntries {
		return nil, fatalf(0, "the file has more than the limit of %d entries", maxEntries)
	}
	parse := parseYAML
	if json.Valid(text) {
		parse = parseJSON
	}
	root, problem := parse(text)
	switch {
	case problem != nil:
		return nil, problem
	case root == nil:
		return nil, fatalf(0, "the file is empty; it needs at least name, nodes and service_subnet")
	case root.Kind != yaml.MappingNode:
		return nil, fatalf(root.Line, "the file must be a mapping with name, nodes and service_subnet, not %s", describe(root))
	}
	_, problem = extents{}.measure(root, 1)
	return root, problem
}

// toUTF8 returns the text without a byte order mark and with Unix line ends.
func toUTF8(data []byte) ([]byte, *Problem) {
	if order := utf16Order(data); order != nil {
		if len(data)%2 != 0 {
			return nil, fatalf(0, "the file is UTF-16 but ends in half a character; save it as UTF-8")
		}
		units := make([]uint16, len(data)/2)
		for i := range units {
			units[i] = order.Uint16(data[2*i:])
		}
		data = []byte(string(utf16.Decode(units)))
	}
	data = bytes.TrimLeft(data, "\ufeff")
	data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	number := 0
	for line := range bytes.Lines(data) {
		number++
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, fatalf(number, "this line is not UTF-8 or UTF-16 text; save the file as UTF-8")
		}
	}
	return data, nil
}

// utf16Order returns nil unless data starts with a byte order mark or an ASCII character in UTF-16.
func utf16Order(data []byte) binary.ByteOrder {
	switch {
	case len(data) < 2:
		return nil
	case data[0] == 0xff && data[1] == 0xfe, data[0] != 0 && data[1] == 0:
		return binary.LittleEndian
	case data[0] == 0xfe && data[1] == 0xff, data[0] == 0 && data[1] != 0:
		return binary.BigEndian
	}
	return nil
}

func parseYAML(text []byte) (*yaml.Node, *Problem) {
	var root *yaml.Node
	for stream := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		switch err := stream.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, syntaxProblem(err, text)
		case len(document.Content) == 0 || isNull(document.Content[0]):
		case root != nil:
			return nil, fatalf(document.Line, "a second YAML document starts here; a file describes one cluster")
		default:
			root = document.Content[0]
		}
	}
}

var (
	yamlError = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)
	tabIndent = regexp.MustCompile(`(?m)^ *\t`)
)

func syntaxProblem(err error, text []byte) *Problem {
	match := yamlError.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(match[1])
	message := match[2]
	switch {
	case strings.Contains(message, "exceeded max depth"):
		return tooDeep(line)
	case bytes.HasPrefix(text, []byte("```")):
		line, message = 1, "remove the ``` lines around it"
	case bytes.Contains(text, []byte(":\u00a0")):
		message += "; a colon in the file is followed by a no-break space (U+00A0), which must be a plain space"
	case strings.Contains(message, "tab character"), strings.Contains(message, "cannot start any token") && tabIndent.Match(text):
		message += "; indent with spaces, not tabs"
	case strings.HasPrefix(message, "did not find expected"):
		// The parser gives the start of the enclosing block, not the place of the mistake.
		message += " in the block that starts near here; check its indentation, quotes and brackets"
	}
	return fatalf(line, "not valid YAML: %s", message)
}

// parseJSON builds the nodes of valid JSON. The YAML parser would refuse some of
// JSON's escapes, such as \/ and surrogate pairs.
func parseJSON(text []byte) (*yaml.Node, *Problem) {
	tokens := json.NewDecoder(bytes.NewReader(text))
	tokens.UseNumber()
	open := []*yaml.Node{{}}
	for line, offset := 1, int64(0); ; offset = tokens.InputOffset() {
		token, err := tokens.Token()
		if errors.Is(err, io.EOF) {
			return open[0].Content[0], nil
		} else if err != nil {
			return nil, fatalf(line, "not valid JSON: %v", err)
		}
		line += bytes.Count(text[offset:tokens.InputOffset()], []byte("\n"))
		if token == json.Delim('}') || token == json.Delim(']') {
			open = open[:len(open)-1]
			continue
		}
		node, parent := jsonNode(token, line), open[len(open)-1]
		parent.Content = append(parent.Content, node)
		if node.Kind != yaml.ScalarNode {
			open = append(open, node)
		}
	}
}

func jsonNode(token json.Token, line int) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Line: line}
	switch token := token.(type) {
	case json.Delim:
		node.Kind = yaml.SequenceNode
		if token == '{' {
			node.Kind = yaml.MappingNode
		}
	case string:
		node.Value, node.Style = token, yaml.DoubleQuotedStyle
	case json.Number:
		node.Value = token.String()
	case bool:
		node.Value = strconv.FormatBool(token)
	}
	return node
}
