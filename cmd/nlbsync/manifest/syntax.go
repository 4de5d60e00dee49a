package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
)

type node = yaml.Node

// syntaxFault ends the reading of a file.
type syntaxFault struct {
	line    int
	message string
}

const byteOrderMark = "\ufeff"

// Joining files with cat leaves a byte order mark at the start of each.
var lineEnds = strings.NewReplacer("\r\n"+byteOrderMark, "\n", "\n"+byteOrderMark, "\n", "\r\n", "\n", "\r", "\n")

// decodeText returns UTF-8 with plain line ends. UTF-16 shows by its mark, or by the zero half of its first character.
func decodeText(data []byte) (string, *syntaxFault) {
	if len(data) >= 2 {
		little, big := data[0] == 0xff && data[1] == 0xfe || data[0] != 0 && data[1] == 0, data[0] == 0xfe &&
			data[1] == 0xff || data[0] == 0 && data[1] != 0
		if little || big {
			// The decoder replaces what it cannot read, and never fails.
			data, _ = unicode.UTF16(unicode.Endianness(little), unicode.IgnoreBOM).NewDecoder().Bytes(data)
		}
	}
	text := lineEnds.Replace(string(bytes.TrimPrefix(data, []byte(byteOrderMark))))
	for i, r := range text {
		switch {
		case r == utf8.RuneError && !strings.HasPrefix(text[i:], string(utf8.RuneError)):
			return "", &syntaxFault{
				lineAt(text, i), fmt.Sprintf("the byte 0x%02x is not UTF-8; save the file as UTF-8", text[i]),
			}
		case r < ' ' && r != '\n' && r != '\t':
			return "", &syntaxFault{
				lineAt(text, i), fmt.Sprintf("has the control character %U; remove it, or save the file as UTF-8 text", r),
			}
		}
	}
	return text, nil
}

func lineAt(text string, offset int) int { return 1 + strings.Count(text[:offset], "\n") }

var (
	jsonStart = regexp.MustCompile(`^\s*(\[\s*)?\{\s*"`)
	yamlError = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)
)

// eachDocument reads JSON by JSON's rules, which allow what YAML's do not: a stream of objects, and surrogate pairs.
func eachDocument(text string, visit func(*node) *syntaxFault) *syntaxFault {
	if !jsonStart.MatchString(text) {
		return eachYAML(text, visit)
	}
	fault := checkJSON(text)
	if fault == nil {
		return eachJSON(text, visit)
	}
	if eachYAML(text, func(*node) *syntaxFault { return nil }) != nil {
		return fault
	}
	return eachYAML(text, visit)
}

func eachYAML(text string, visit func(*node) *syntaxFault) *syntaxFault {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var document node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return yamlFault(text, err)
		}
		for _, root := range document.Content {
			if fault := visit(root); fault != nil {
				return fault
			}
		}
	}
}

func yamlFault(text string, err error) *syntaxFault {
	parts := yamlError.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(parts[1])
	if strings.Contains(parts[2], "exceeded max depth") {
		return tooDeep(line)
	}
	// The parser may name the line before the fault, and names none for the first.
	for _, mistake := range commonMistakes {
		if at := strings.Index("\n"+text, mistake.text); at >= 0 && lineAt(text, at) >= line-1 && lineAt(text, at) <= line+1 {
			return &syntaxFault{lineAt(text, at), mistake.message}
		}
	}
	fault := &syntaxFault{line, fmt.Sprintf("is not valid YAML: %.200s", parts[2])}
	if strings.Contains(text, "{{") {
		fault.message += "; " + renderFirst
	}
	return fault
}

var commonMistakes = []struct{ text, message string }{
	{"\n\t", "is indented with a tab, which YAML forbids; use spaces"},
	{"\n```", "is a Markdown fence; remove it"},
	{"\u00a0", "has a no-break space, as text copied from a web page may; use a plain one"},
}

const renderFirst = "if this is a template, pass the output of `helm template`"

func checkJSON(text string) *syntaxFault {
	for decoder := json.NewDecoder(strings.NewReader(text)); ; {
		start := int(decoder.InputOffset())
		err := decoder.Decode(new(json.RawMessage))
		if errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			continue
		}
		// A decoder's offsets leave some bytes out; those of Unmarshal do not.
		line := lineAt(text, len(text))
		if syntax := new(json.SyntaxError); errors.As(json.Unmarshal([]byte(text[start:]), new(json.RawMessage)), &syntax) {
			line = lineAt(text, min(start+max(int(syntax.Offset)-1, 0), len(text)))
		}
		if strings.Contains(err.Error(), "exceeded max depth") {
			return tooDeep(line)
		}
		return &syntaxFault{line, "is not valid JSON: " + err.Error()}
	}
}

// jsonReader turns valid JSON into nodes.
type jsonReader struct {
	*json.Decoder
	text         string
	offset, line int
}

func eachJSON(text string, visit func(*node) *syntaxFault) *syntaxFault {
	r := &jsonReader{Decoder: json.NewDecoder(strings.NewReader(text)), text: text, line: 1}
	for r.UseNumber(); r.More(); {
		if fault := visit(r.value()); fault != nil {
			return fault
		}
	}
	return nil
}

func (r *jsonReader) value() *node {
	token, _ := r.Token()
	end := int(r.InputOffset())
	r.line, r.offset = r.line+strings.Count(r.text[r.offset:end], "\n"), end
	n := &node{Kind: yaml.ScalarNode, Line: r.line}
	switch token := token.(type) {
	case json.Delim:
		if n.Kind = yaml.SequenceNode; token == '{' {
			n.Kind = yaml.MappingNode
		}
		for r.More() {
			n.Content = append(n.Content, r.value())
		}
		_, _ = r.Token() // the closing bracket
	case string:
		n.Value, n.Tag, n.Style = token, tagString, yaml.DoubleQuotedStyle
	case nil:
		n.Value = "null"
	default:
		n.Value = fmt.Sprint(token)
	}
	return n
}

// bounds measures a file's documents as they would be with every alias written out, without writing them out.
type bounds struct {
	anchors map[*node]extent
	aliased int
}

type extent struct{ bytes, depth int }

// nodeBytes makes empty values count.
const nodeBytes = 16

func newBounds() *bounds { return &bounds{anchors: map[*node]extent{}} }

func (b *bounds) check(document *node) *syntaxFault {
	_, fault := b.measure(document, 1)
	return fault
}

func (b *bounds) measure(n *node, depth int) (extent, *syntaxFault) {
	size := extent{nodeBytes + len(n.Value), 1}
	if n.Kind == yaml.AliasNode {
		var complete bool
		if size, complete = b.anchors[n.Alias]; !complete {
			return size, &syntaxFault{
				n.Line, fmt.Sprintf("the alias %.60q is inside its own anchor; write the value out", n.Value),
			}
		}
		if b.aliased += size.bytes; b.aliased > MaxAliasBytes {
			return size, &syntaxFault{
				n.Line, fmt.Sprintf("its aliases stand for more than %d MiB; use fewer", MaxAliasBytes>>20),
			}
		}
	}
	if depth+size.depth-1 > MaxDepth {
		return size, tooDeep(n.Line)
	}
	for _, child := range n.Content {
		inner, fault := b.measure(child, depth+1)
		if fault != nil {
			return size, fault
		}
		size = extent{size.bytes + inner.bytes, max(size.depth, inner.depth+1)}
	}
	if n.Anchor != "" {
		b.anchors[n] = size
	}
	return size, nil
}

func tooDeep(line int) *syntaxFault {
	return &syntaxFault{line, fmt.Sprintf("is nested more than %d levels deep; pass only the Services", MaxDepth)}
}
