package policy

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"nlbsync.dev/nlbsync/sandbox/simcall"
)

// Evaluator decides as IAM would within one account, from the roles' and the
// queues' policies. It is safe for concurrent use.
type Evaluator struct {
	roles  map[string]role
	queues []Statement

	mu   sync.Mutex
	used map[Grant]bool
}

type role struct {
	arn        string
	statements []Statement
}

// Allows reports whether a function, or the Forwarder, may make the access, and
// notes the grant as used if so.
func (e *Evaluator) Allows(roleName string, access simcall.Access) bool {
	caller := e.roles[roleName]
	if !e.decide(Principal{AWS: caller.arn}, caller.statements, withContext(access, "aws:PrincipalArn", caller.arn)) {
		return false
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.used[Grant{roleName, strings.ToLower(access.Action)}] = true
	return true
}

// Authorize returns an error that describes the call's first denied access.
func (e *Evaluator) Authorize(call simcall.Call) error {
	for _, access := range call.Access() {
		if !e.Allows(call.Caller, access) {
			return fmt.Errorf("role %s is denied %s on %s with %q", call.Caller, access.Action, access.Resource, access.Context)
		}
	}
	return nil
}

// AllowsRule reports whether EventBridge may make the access on behalf of a rule.
func (e *Evaluator) AllowsRule(ruleARN string, access simcall.Access) bool {
	return e.decide(Principal{Service: eventBridge}, nil, withContext(access, "aws:SourceArn", ruleARN))
}

// AllowsAdministrator reports whether a principal whose own policy allows everything may make the access.
func (e *Evaluator) AllowsAdministrator(arn string, access simcall.Access) bool {
	return e.decide(Principal{AWS: arn}, []Statement{allow("", anything, anything)},
		withContext(access, "aws:PrincipalArn", arn))
}

func (e *Evaluator) decide(caller Principal, own []Statement, access simcall.Access) (allowed bool) {
	if strings.HasPrefix(strings.ToLower(access.Action), "sqs:") {
		own = slices.Concat(own, e.queues)
	}
	for _, statement := range own {
		applies := statement.Principal == nil || statement.Principal.AWS == "*" || *statement.Principal == caller
		if applies && statement.covers(access) {
			if statement.Effect == Deny {
				return false
			}
			allowed = true
		}
	}
	return allowed
}

func withContext(access simcall.Access, key, value string) simcall.Access {
	context := map[string][]string{key: {value}}
	maps.Copy(context, access.Context)
	access.Context = context
	return access
}

// Granted lists every action that an Allow statement names, in order.
func (e *Evaluator) Granted() []Grant {
	var grants []Grant
	for name, role := range e.roles {
		for _, statement := range role.statements {
			if statement.Effect != Allow {
				continue
			}
			for _, action := range statement.Action {
				grants = append(grants, Grant{name, action})
			}
		}
	}
	slices.SortFunc(grants, func(a, b Grant) int { return strings.Compare(a.String(), b.String()) })
	return slices.Compact(grants)
}

// Unused lists the grants that no allowed access has needed so far, apart from
// the Unexercised ones. An action with a wildcard always counts as unused.
func (e *Evaluator) Unused() []Grant {
	excused := Unexercised()
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.DeleteFunc(e.Granted(), func(grant Grant) bool {
		return e.used[Grant{grant.Role, strings.ToLower(grant.Action)}] || excused[grant] != ""
	})
}
