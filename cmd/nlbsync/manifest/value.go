package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const (
	tagString = "!!str"
	tagBool   = "!!bool"
	tagInt    = "!!int"
	tagFloat  = "!!float"
	tagNull   = "!!null"
)

// booleans are YAML 1.1's, which kubectl follows.
var booleans = map[string]bool{
	"y": true, "Y": true, "yes": true, "Yes": true, "YES": true, "on": true, "On": true, "ON": true, "true": true,
	"True": true, "TRUE": true,
	"n": false, "N": false, "no": false, "No": false, "NO": false, "off": false, "Off": false, "OFF": false,
	"false": false, "False": false, "FALSE": false,
}

// serverFields are in every dump, and applying one does not change them.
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
	if _, boolean := booleans[n.Value]; boolean && n.Style == 0 {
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

// value checks a node against the Go type that the API gives it, and returns it ready for JSON.
func (r *reader) value(n *node, want reflect.Type, path string) any {
	if n = resolve(n); tagOf(n) == tagNull || r.faulty && r.set.full() {
		return nil
	}
	if want.Kind() == reflect.Pointer {
		want = want.Elem()
	}
	kind := want.Kind()
	if want == reflect.TypeFor[intstr.IntOrString]() {
		if kind = reflect.String; tagOf(n) == tagInt || tagOf(n) == tagFloat {
			kind = reflect.Int32
		}
	}
	switch {
	case kind == reflect.String:
		return r.text(n, path)
	case kind == reflect.Int32 || kind == reflect.Int64:
		return r.number(n, path)
	case kind == reflect.Bool && tagOf(n) == tagBool:
		return booleans[n.Value]
	case kind == reflect.Bool:
		r.refuse(n.Line, "%s: must be true or false, without quotes", label(path))
	case kind == reflect.Slice && n.Kind == yaml.SequenceNode:
		items := make([]any, len(n.Content))
		for i, item := range n.Content {
			itemPath := fmt.Sprintf("%s[%d]", path, i)
			r.lines[itemPath] = item.Line
			if tagOf(resolve(item)) == tagNull {
				r.refuse(item.Line, "%s: is empty; remove it", label(itemPath))
			}
			items[i] = r.value(item, want.Elem(), itemPath)
		}
		return items
	case kind == reflect.Slice:
		r.refuse(n.Line, "%s: must be a list, not %s", label(path), describe(n))
	case n.Kind == yaml.MappingNode:
		return r.mapping(n, want, path)
	default:
		r.refuse(n.Line, "%s: must be a mapping, not %s", label(path), describe(n))
	}
	return nil
}

func (r *reader) text(n *node, path string) string {
	switch tag := tagOf(n); {
	case tag == tagString:
	case tag != "":
		r.refuse(n.Line, "%s: the unquoted %.60s is %s, and Kubernetes takes only text here; write %.60q", label(path),
			n.Value, describe(n), n.Value)
	case n.Kind == yaml.MappingNode && len(n.Content) > 0 && n.Content[0].Kind == yaml.MappingNode:
		r.refuse(n.Line, "%s: has {{ }} in place of a value; %s", label(path), renderFirst)
	default:
		r.refuse(n.Line, "%s: must be text, not %s; put the whole value in single quotes", label(path), describe(n))
	}
	return n.Value
}

func (r *reader) number(n *node, path string) int32 {
	var number float64
	switch tag := tagOf(n); {
	case tag == tagString:
		fix := ""
		if _, err := strconv.Atoi(strings.TrimSpace(n.Value)); err == nil {
			fix = ", without quotes"
		}
		r.refuse(n.Line, "%s %.60q: must be a number%s", label(path), n.Value, fix)
	case tag != tagInt && tag != tagFloat:
		r.refuse(n.Line, "%s: must be a number, not %s", label(path), describe(n))
	case n.Decode(&number) != nil || number != math.Trunc(number) || math.Abs(number) > math.MaxInt32:
		r.refuse(n.Line, "%s %.60q: must be a whole number of 32 bits", label(path), n.Value)
	}
	return int32(number)
}

func (r *reader) mapping(n *node, want reflect.Type, path string) map[string]any {
	if r.set.fields[want] == nil {
		r.set.fields[want] = fieldsOf(want)
	}
	values, known := map[string]any{}, r.set.fields[want]
	for _, e := range r.entries(n) {
		inner := strings.TrimPrefix(path+"."+e.key, ".")
		r.lines[inner] = e.line
		switch {
		case want.Kind() == reflect.Map:
			if values[e.key] = r.value(e.value, want.Elem(), inner); values[e.key] == nil && path == annotationsPath {
				values[e.key] = ""
			}
		case slices.Contains(serverFields, inner):
		case known[e.key] == nil && r.set.full():
			r.faulty = true
		case known[e.key] == nil:
			r.refuse(e.line, "%s: a Service has no such field; check the indentation and the spelling (the nearest is %s)",
				label(inner), nearest(e.key, known))
		default:
			values[e.key] = r.value(e.value, known[e.key], inner)
		}
	}
	return values
}

// fieldsOf returns a struct's fields by their names in JSON.
func fieldsOf(t reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	for i := 0; t.Kind() == reflect.Struct && i < t.NumField(); i++ {
		if name, _, _ := strings.Cut(t.Field(i).Tag.Get("json"), ","); name != "" {
			fields[name] = t.Field(i).Type
		} else {
			maps.Copy(fields, fieldsOf(t.Field(i).Type))
		}
	}
	return fields
}

func nearest(key string, known map[string]reflect.Type) string {
	key = strings.ToLower(key[:min(len(key), 60)])
	distance := func(name string) int { return levenshtein.ComputeDistance(key, strings.ToLower(name)) }
	return slices.MinFunc(slices.Sorted(maps.Keys(known)), func(a, b string) int {
		return cmp.Compare(distance(a), distance(b))
	})
}
