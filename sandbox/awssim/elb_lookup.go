package awssim

import (
	"strings"
)

const (
	balancerKind    = "loadbalancer/"
	targetGroupKind = "targetgroup/"
	listenerKind    = "listener/"
)

// elbResourceOf is the resource part of an ELB ARN, or "" if arn is not one.
func elbResourceOf(arn string) string {
	parts := strings.SplitN(arn, ":", 6)
	if len(parts) < 6 || parts[0] != "arn" || parts[2] != elbService.iamPrefix {
		return ""
	}
	return parts[5]
}

func findByARN[T resource](s *Sim, items map[string]T, arn, kind, noun, notFound string) (none T, err error) {
	if item, ok := items[arn]; ok && s.visible(item.base()) {
		return item, nil
	}
	if !strings.HasPrefix(elbResourceOf(arn), kind) {
		return none, invalid("'%s' is not a valid %s ARN", printable(arn), noun)
	}
	return none, refuse(notFound, "The %s '%s' was not found", noun, printable(arn))
}

func (s *Sim) findBalancer(arn string) (*balancer, error) {
	return findByARN(s, s.balancers, arn, balancerKind, "load balancer", "LoadBalancerNotFound")
}

func (s *Sim) findTargetGroup(arn string) (*targetGroup, error) {
	return findByARN(s, s.targetGroups, arn, targetGroupKind, "target group", "TargetGroupNotFound")
}

func (s *Sim) findListener(arn string) (*listener, error) {
	return findByARN(s, s.listeners, arn, listenerKind, "listener", "ListenerNotFound")
}

func finderByName[T resource](s *Sim, items map[string]T, noun, notFound string) func(string) (T, error) {
	return func(name string) (none T, err error) {
		if item, ok := items[name]; ok && s.visible(item.base()) {
			return item, nil
		}
		if err := checkName(noun, name); err != nil {
			return none, err
		}
		return none, refuse(notFound, "The %s '%s' was not found", noun, name)
	}
}

// visibleIn lists in no particular order; callers shuffle from the seed.
func visibleIn[K comparable, T resource](s *Sim, items map[K]T) []T {
	found := make([]T, 0, len(items))
	for _, item := range items {
		if s.visible(item.base()) {
			found = append(found, item)
		}
	}
	return found
}

func isASCIIAlphanumeric(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
}

func checkName(noun, name string) error {
	switch {
	case name == "" || len(name) > 32:
		return invalid("The %s name %q must have 1 to 32 characters", noun, name)
	case strings.ContainsFunc(name, func(r rune) bool { return r != '-' && !isASCIIAlphanumeric(r) }):
		return invalid("The %s name %q can only contain alphanumeric characters and hyphens", noun, name)
	case name[0] == '-' || name[len(name)-1] == '-':
		return invalid("The %s name %q cannot begin or end with a hyphen", noun, name)
	}
	return nil
}

// checkEnum accepts the empty value, which means that the field was left out.
func checkEnum[T ~string](field string, value T, choices ...T) error {
	if value != "" && !oneOf(value, choices...) {
		return invalid("%s must be one of %v, not %q", field, choices, value)
	}
	return nil
}
