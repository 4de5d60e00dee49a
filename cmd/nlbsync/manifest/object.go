package manifest

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
)

const annotationsPath = "metadata.annotations"

// customGroup matches an API group that may have a Service of its own, as Knative's does.
var customGroup = regexp.MustCompile(`\..*/`)

var coreKinds = runtime.NewScheme()

func init() { utilruntime.Must(corev1.AddToScheme(coreKinds)) }

// reader reads one object.
type reader struct {
	set    *Set
	file   string
	lines  map[string]int
	faulty bool
}

func (r *reader) refuse(line int, format string, args ...any) {
	r.faulty = true
	r.set.refuse(Position{r.file, line}, format, args...)
}

func resolve(n *node) *node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

type entry struct {
	key   string
	line  int
	value *node
}

// entries lists a mapping's own keys, then those that << brings in.
func (r *reader) entries(mapping *node) []entry {
	var own, merged []entry
	lines := map[string]int{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, value, line := resolve(pair[0]), resolve(pair[1]), pair[0].Line
		switch first, repeated := lines[key.Value]; {
		case key.Kind != yaml.ScalarNode:
			r.refuse(line, "a key must be text; "+renderFirst)
		case key.ShortTag() == "!!merge":
			merged = append(merged, r.merge(value, line)...)
		case repeated:
			hint := "keep one"
			if key.Value == "apiVersion" || key.Value == "kind" {
				hint = "put --- between objects"
			}
			r.refuse(line, "the key %.130q is also on line %d; %s", key.Value, first, hint)
		default:
			lines[key.Value], own = line, append(own, entry{key.Value, line, value})
		}
	}
	for _, inherited := range merged {
		if _, overridden := lines[inherited.key]; !overridden {
			lines[inherited.key], own = inherited.line, append(own, inherited)
		}
	}
	return own
}

func (r *reader) merge(value *node, line int) (merged []entry) {
	sources := []*node{value}
	if value.Kind == yaml.SequenceNode {
		sources = value.Content
	}
	for _, source := range sources {
		if source = resolve(source); source.Kind == yaml.MappingNode {
			merged = append(merged, r.entries(source)...)
		} else {
			r.refuse(line, "<< takes a mapping, or a list of mappings")
		}
	}
	return merged
}

// object reads a document or a list's item. The items of a typed list need not state their kind.
func (r *reader) object(n *node, impliedKind string) {
	if n = resolve(n); tagOf(n) == tagNull {
		return
	}
	if n.Kind != yaml.MappingNode {
		r.refuse(n.Line, "is %s, not a Kubernetes object; separate objects with ---, or make them the items of a List",
			describe(n))
		return
	}
	entries := r.entries(n)
	field := func(key string) *node {
		if i := slices.IndexFunc(entries, func(e entry) bool { return e.key == key }); i >= 0 {
			return entries[i].value
		}
		return &node{Line: n.Line}
	}
	kind, version := cmp.Or(field("kind").Value, impliedKind), field("apiVersion").Value
	switch {
	case r.faulty || len(entries) == 0:
	case kind == "":
		r.refuse(n.Line, "has no kind, so it is not a Kubernetes object; add one, or leave the file out")
	case strings.HasSuffix(kind, "List") && field("items").Kind == yaml.SequenceNode:
		for _, item := range field("items").Content {
			(&reader{set: r.set, file: r.file}).object(item, strings.TrimSuffix(kind, "List"))
		}
	case version == "v1" && !coreKinds.Recognizes(corev1.SchemeGroupVersion.WithKind(kind)):
		r.refuse(field("kind").Line, "kind %.60q: v1 has no such kind; check the spelling and the case, as in Service", kind)
	case kind != "Service" || customGroup.MatchString(version):
		r.set.Objects++
	case version != "v1" && (version != "" || impliedKind == ""):
		r.refuse(field("apiVersion").Line, "apiVersion %.60q: a Service has v1", version)
	default:
		r.set.Objects++
		r.service(n)
	}
}

func (r *reader) service(n *node) {
	r.lines = map[string]int{}
	fields, _ := r.value(n, place{}).(map[string]any)
	if r.faulty {
		return
	}
	fields["apiVersion"], fields["kind"] = "v1", "Service"
	if metadata, ok := fields["metadata"].(map[string]any); ok {
		if namespace, _ := metadata["namespace"].(string); namespace == "" {
			metadata["namespace"] = cmp.Or(r.set.Namespace, metav1.NamespaceDefault)
		}
		if annotations, ok := metadata["annotations"].(map[string]any); ok {
			delete(annotations, corev1.LastAppliedConfigAnnotation)
		}
	}
	service := Service{Position: Position{r.file, n.Line}, Object: &corev1.Service{}, lines: r.lines}
	var err error
	if service.JSON, err = json.Marshal(fields); err == nil {
		err = json.Unmarshal(service.JSON, service.Object)
	}
	if err != nil {
		r.refuse(n.Line, "is not a Service: %v", err)
		return
	}
	if r.check(service); !r.faulty {
		r.set.keep(service)
	}
}

// check refuses, as the API server would, the values whose misspelling would otherwise pass for a default.
func (r *reader) check(service Service) {
	object := service.Object
	for _, name := range [][2]string{{"metadata.name", object.Name}, {"metadata.namespace",
		cmp.Or(object.Namespace, "unstated")}} {
		if name[1] == "" {
			r.refuse(service.Locate(name[0]).Line, "%s: is missing or empty; give the Service a name", name[0])
		} else if len(validation.IsDNS1123Label(name[1])) > 0 {
			r.refuse(service.Locate(name[0]).Line, "%s %.130q: must be 1 to 63 lower-case letters, digits and inner hyphens",
				name[0], name[1])
		}
	}
	oneOf := func(field, value string, allowed ...string) {
		if value != "" && !slices.Contains(allowed, value) {
			r.refuse(service.Locate(field).Line, "%s %.130q: must be one of %s", field, value, strings.Join(allowed, ", "))
		}
	}
	oneOf("spec.type", string(object.Spec.Type), "LoadBalancer", "ClusterIP", "NodePort", "ExternalName")
	oneOf("spec.externalTrafficPolicy", string(object.Spec.ExternalTrafficPolicy), "Cluster", "Local")
	oneOf("spec.sessionAffinity", string(object.Spec.SessionAffinity), "None", "ClientIP")
	if policy := object.Spec.IPFamilyPolicy; policy != nil {
		oneOf("spec.ipFamilyPolicy", string(*policy), "SingleStack", "PreferDualStack", "RequireDualStack")
	}
	for _, family := range object.Spec.IPFamilies {
		oneOf("spec.ipFamilies", string(family), "IPv4", "IPv6")
	}
}
