package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	strictjson "sigs.k8s.io/json"
)

const (
	tagString = "!!str"
	tagBool   = "!!bool"
	tagInt    = "!!int"
	tagFloat  = "!!float"
	tagNull   = "!!null"
)

// serverFields are set by the API server. They appear in `kubectl get -o yaml`, and applying them changes nothing.
var serverFields = []string{
	"status", "metadata.uid", "metadata.resourceVersion", "metadata.generation", "metadata.selfLink",
	"metadata.managedFields",
	"metadata.creationTimestamp", "metadata.deletionTimestamp", "metadata.deletionGracePeriodSeconds",
}

// tagOf is the type that kubectl gives a scalar. It is empty for a list or a mapping.
func tagOf(n *node) string {
	if n.Kind != yaml.ScalarNode {
		return ""
	}
	// kubectl follows YAML 1.1, in which yes and off are booleans. So does the library, when asked for a boolean.
	if n.Style == 0 && n.ShortTag() == tagString && len(n.Value) <= len("off") && n.Decode(new(bool)) == nil {
		return tagBool
	}
	if tag := n.ShortTag(); slices.Contains([]string{tagBool, tagInt, tagFloat, tagNull}, tag) {
		return tag
	}
	return tagString
}

func describe(n *node) string {
	switch tag := tagOf(n); {
	case n.Kind == yaml.SequenceNode:
		return "a list"
	case n.Kind == yaml.MappingNode:
		return "a mapping"
	case tag == tagBool:
		return "a boolean"
	case tag == tagString:
		return "text"
	}
	return "a number"
}

// label names a field as the parser of annotations does.
func label(path string) string {
	return fmt.Sprintf("%.320s", strings.TrimPrefix(path, annotationsPath+"."))
}

// place is where a value stands in a Service: its path, and the JSON around it if it were the only value.
type place struct{ path, before, after string }

func (p place) field(key string) place {
	quoted, _ := json.Marshal(key)
	return place{strings.TrimPrefix(p.path+"."+key, "."), p.before + "{" + string(quoted) + ":", "}" + p.after}
}

func (p place) item(i int) place {
	return place{fmt.Sprintf("%s[%d]", p.path, i), p.before + "[", "]" + p.after}
}

// value returns a node ready for JSON, and notes the lines of what it holds.
func (r *reader) value(n *node, at place) any {
	n = resolve(n)
	value := shallow(n)
	if r.faulty && r.set.full() || !r.fits(n, value, at) {
		return nil
	}
	switch value := value.(type) {
	case []any:
		for i, item := range n.Content {
			inner := at.item(i)
			r.lines[inner.path] = item.Line
			if tagOf(resolve(item)) == tagNull {
				r.refuse(item.Line, "%s: is empty; remove it", label(inner.path))
			}
			value = append(value, r.value(item, inner))
		}
		return value
	case map[string]any:
		for _, e := range r.entries(n) {
			inner := at.field(e.key)
			r.lines[inner.path] = e.line
			if at.path == annotationsPath && tagOf(e.value) == tagNull {
				value[e.key] = ""
			} else if !slices.Contains(serverFields, inner.path) {
				value[e.key] = r.value(e.value, inner)
			}
		}
	}
	return value
}

// shallow returns a scalar's value, or an empty list or mapping.
func shallow(n *node) any {
	var boolean bool
	switch tag := tagOf(n); {
	case n.Kind == yaml.SequenceNode:
		return []any{}
	case n.Kind == yaml.MappingNode:
		return map[string]any{}
	case tag == tagNull:
		return nil
	case tag == tagBool && n.Decode(&boolean) == nil:
		return boolean
	case tag == tagString || tag == tagBool:
		return n.Value
	}
	var number float64
	if n.Decode(&number) != nil || math.IsNaN(number) || math.IsInf(number, 0) {
		return math.MaxFloat64 // valid JSON, but too large for any field, so it is refused
	}
	return number
}

type fieldType struct {
	field string
	of    reflect.Type
}

// fits has the API server's decoder judge one value. Given a whole Service, it would report only the first wrong
// type, and without the list index or the annotation's key.
func (r *reader) fits(n *node, value any, at place) bool {
	key := fieldType{at.before, reflect.TypeOf(value)}
	if number, _ := value.(float64); r.set.accepted[key] && number == float64(int32(number)) {
		return true
	}
	encoded, _ := json.Marshal(value)
	unknown, err := strictjson.UnmarshalStrict([]byte(at.before+string(encoded)+at.after), &corev1.Service{},
		strictjson.DisallowUnknownFields)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		r.refuse(n.Line, "%s%s", label(at.path), typeAdvice(n, wrong.Type.Kind()))
	} else if err != nil {
		r.refuse(n.Line, "%s: %v", label(at.path), err)
	} else if len(unknown) > 0 {
		r.refuse(r.lines[at.path], "%s: a Service has no such field; check the indentation and the spelling", label(at.path))
	} else {
		r.set.accepted[key] = true
		return true
	}
	return false
}

// typeAdvice follows the name of a field whose value is not of the wanted kind.
func typeAdvice(n *node, want reflect.Kind) string {
	if n.Kind == yaml.MappingNode && len(n.Content) > 0 && n.Content[0].Kind == yaml.MappingNode {
		return ": has {{ }} in place of a value; " + renderFirst
	}
	switch want {
	case reflect.String:
		if n.Kind == yaml.ScalarNode {
			return fmt.Sprintf(": the unquoted %.60s is %s, and Kubernetes takes only text here; write %.60q",
				n.Value, describe(n), n.Value)
		}
		return ": must be text, not " + describe(n) + "; put the whole value in single quotes"
	case reflect.Int32, reflect.Int64:
		if _, err := strconv.Atoi(strings.TrimSpace(n.Value)); err == nil && tagOf(n) == tagString {
			return fmt.Sprintf(" %.60q: must be a number, without quotes", n.Value)
		}
		if tagOf(n) == tagInt || tagOf(n) == tagFloat {
			return fmt.Sprintf(" %.60q: must be a whole number of 32 bits", n.Value)
		}
		return ": must be a number, not " + describe(n)
	case reflect.Bool:
		return ": must be true or false, without quotes"
	case reflect.Slice:
		return ": must be a list, not " + describe(n)
	}
	return ": must be a mapping, not " + describe(n)
}
