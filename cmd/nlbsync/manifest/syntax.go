package manifest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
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

// decodeText returns UTF-8 with plain line ends.
func decodeText(data []byte) (string, *syntaxFault) {
	decoded, _, err := transform.Bytes(transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator), data)
	text := lineEnds.Replace(string(decoded))
	if err != nil {
		return "", &syntaxFault{lineAt(text, len(text)), "is not UTF-8; save the file as UTF-8"}
	}
	// The YAML parser refuses these too, but names no line.
	if i := strings.IndexFunc(text, func(r rune) bool { return r < ' ' && r != '\n' && r != '\t' }); i >= 0 {
		return "", &syntaxFault{
			lineAt(text, i), fmt.Sprintf("has the control character %U; remove it, or save the file as UTF-8 text", text[i]),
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
// As with kubectl, what starts as JSON may still be YAML.
func eachDocument(text string, visit func(*node) *syntaxFault) *syntaxFault {
	if !jsonStart.MatchString(text) {
		return eachYAML(text, visit)
	}
	documents, fault := readJSON(text)
	if fault != nil && eachYAML(text, func(*node) *syntaxFault { return nil }) == nil {
		return eachYAML(text, visit)
	}
	for i := 0; fault == nil && i < len(documents); i++ {
		fault = visit(documents[i])
	}
	return fault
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

// readJSON turns JSON's tokens into nodes, since encoding/json keeps no lines.
func readJSON(text string) ([]*node, *syntaxFault) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	open := []*node{{}} // the stream, then the lists and objects that are not closed yet
	for line, offset := 1, 0; ; {
		token, err := decoder.Token()
		end := int(decoder.InputOffset())
		line, offset = line+strings.Count(text[offset:end], "\n"), end
		parent, n := open[len(open)-1], &node{Kind: yaml.ScalarNode, Line: line, Value: fmt.Sprint(token)}
		switch _, isText := token.(string); {
		case errors.Is(err, io.EOF) && len(open) == 1:
			return parent.Content, nil
		case errors.Is(err, io.EOF):
			return nil, &syntaxFault{line, "is not valid JSON: unexpected EOF"}
		case err != nil:
			return nil, &syntaxFault{line, "is not valid JSON: " + err.Error()}
		case token == json.Delim('}') || token == json.Delim(']'):
			open = open[:len(open)-1]
			continue
		case len(open) > MaxDepth:
			return nil, tooDeep(line)
		case token == json.Delim('{'):
			n.Kind, n.Value, open = yaml.MappingNode, "", append(open, n)
		case token == json.Delim('['):
			n.Kind, n.Value, open = yaml.SequenceNode, "", append(open, n)
		case token == nil:
			n.Value = "null"
		case isText:
			n.Tag, n.Style = tagString, yaml.DoubleQuotedStyle
		}
		parent.Content = append(parent.Content, n)
	}
}

// nodeBytes is added for each aliased node, so that empty values count towards MaxAliasBytes too.
const nodeBytes = 16

// checkLimits follows aliases, and adds the text that they stand for to aliased. The YAML library's own limit counts
// values, whatever their size. via is the outermost alias that led to n, if any.
func checkLimits(n, via *node, depth int, aliased *int) *syntaxFault {
	if n.Kind == yaml.AliasNode {
		n, via = n.Alias, cmp.Or(via, n)
	}
	if depth > MaxDepth {
		return tooDeep(cmp.Or(via, n).Line)
	}
	if via != nil {
		if *aliased += nodeBytes + len(n.Value); *aliased > MaxAliasBytes {
			return &syntaxFault{via.Line, fmt.Sprintf("its aliases stand for more than %d MiB; use fewer", MaxAliasBytes>>20)}
		}
	}
	for _, child := range n.Content {
		if fault := checkLimits(child, via, depth+1, aliased); fault != nil {
			return fault
		}
	}
	return nil
}

func tooDeep(line int) *syntaxFault {
	return &syntaxFault{line, fmt.Sprintf("is nested more than %d levels deep; pass only the Services", MaxDepth)}
}
