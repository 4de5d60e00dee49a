// Package iamsim evaluates calls against the policies of a synthesized template, so that least privilege is tested
// offline.
package iamsim

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"nlbsync.dev/nlbsync/infra/policy"
	"nlbsync.dev/nlbsync/sandbox/simcall"
)

// Evaluator decides as IAM would within one account, from the roles' and the
// queues' policies. It is safe for concurrent use.
type Evaluator struct {
	roles  map[string]role
	queues []policy.Statement

	mu   sync.Mutex
	used map[policy.Grant]bool
}

type role struct {
	arn        string
	statements []policy.Statement
}

// Allows reports whether a function, or the Forwarder, may make the access, and
// notes the grant as used if so.
func (e *Evaluator) Allows(roleName string, access simcall.Access) bool {
	caller := e.roles[roleName]
	if !e.decide(policy.Principal{AWS: caller.arn}, caller.statements,
		withContext(access, "aws:PrincipalArn", caller.arn)) {
		return false
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.used[policy.Grant{Role: roleName, Action: strings.ToLower(access.Action)}] = true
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
	return e.decide(policy.Principal{Service: policy.EventBridge}, nil, withContext(access, "aws:SourceArn", ruleARN))
}

// AllowsAdministrator reports whether a principal whose own policy allows everything may make the access.
func (e *Evaluator) AllowsAdministrator(arn string, access simcall.Access) bool {
	everything := policy.Statement{Effect: policy.Allow, Action: policy.Values{"*"}, Resource: policy.Values{"*"}}
	return e.decide(policy.Principal{AWS: arn}, []policy.Statement{everything},
		withContext(access, "aws:PrincipalArn", arn))
}

func (e *Evaluator) decide(caller policy.Principal, own []policy.Statement, access simcall.Access) (allowed bool) {
	if strings.HasPrefix(strings.ToLower(access.Action), "sqs:") {
		own = slices.Concat(own, e.queues)
	}
	for _, statement := range own {
		applies := statement.Principal == nil || statement.Principal.AWS == "*" || *statement.Principal == caller
		if applies && covers(statement, access) {
			if statement.Effect == policy.Deny {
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
func (e *Evaluator) Granted() []policy.Grant {
	var grants []policy.Grant
	for name, role := range e.roles {
		for _, statement := range role.statements {
			if statement.Effect != policy.Allow {
				continue
			}
			for _, action := range statement.Action {
				grants = append(grants, policy.Grant{Role: name, Action: action})
			}
		}
	}
	slices.SortFunc(grants, func(a, b policy.Grant) int { return strings.Compare(a.String(), b.String()) })
	return slices.Compact(grants)
}

// Unused lists the grants that no allowed access has needed so far, apart from
// the Unexercised ones. An action with a wildcard always counts as unused.
func (e *Evaluator) Unused() []policy.Grant {
	excused := policy.Unexercised()
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.DeleteFunc(e.Granted(), func(grant policy.Grant) bool {
		return e.used[policy.Grant{Role: grant.Role, Action: strings.ToLower(grant.Action)}] || excused[grant] != ""
	})
}
