package iamsim

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"nlbsync.dev/nlbsync/infra/policy"
	"nlbsync.dev/nlbsync/shared/topology"
)

// RoleARN stands in for the ARN that CloudFormation would generate for a role.
func RoleARN(s policy.Scope, logicalID string) string {
	return fmt.Sprintf("arn:%s:iam::%s:role/%s", s.Partition, s.Account, logicalID)
}

type resource struct {
	Type       string
	Properties struct {
		ManagedPolicyArns []json.RawMessage
		Policies          []struct{ PolicyDocument json.RawMessage }
		PolicyDocument    json.RawMessage
	}
}

// FromTemplate reads the policies of a synthesized stack as if it were deployed
// in the scope. It refuses any form of grant that it could not evaluate.
func FromTemplate(template []byte, scope policy.Scope) (*Evaluator, error) {
	var parsed struct{ Resources map[string]resource }
	if err := json.Unmarshal(template, &parsed); err != nil {
		return nil, fmt.Errorf("reading the template: %w", err)
	}
	roleNames := map[string]string{policy.ForwarderRoleID: policy.Forwarder}
	for _, function := range topology.Functions {
		roleNames[policy.RoleID(function)] = string(function.Name)
	}
	evaluator := &Evaluator{roles: map[string]role{}, used: map[policy.Grant]bool{}}
	for id, resource := range parsed.Resources {
		if err := evaluator.add(id, roleNames[id], resource, scope); err != nil {
			return nil, fmt.Errorf("%s: %w", id, err)
		}
	}
	return evaluator, nil
}

func (e *Evaluator) add(id, roleName string, r resource, scope policy.Scope) error {
	switch {
	case r.Type == "AWS::SQS::QueuePolicy":
		statements, err := statementsOf(scope, r.Properties.PolicyDocument)
		e.queues = append(e.queues, statements...)
		return err
	case !strings.HasPrefix(r.Type, "AWS::IAM::"):
		return nil
	case roleName == "" || len(r.Properties.ManagedPolicyArns) > 0:
		return fmt.Errorf("only inline policies of nlbsync's own roles can be evaluated, not this %s", r.Type)
	}
	role := role{arn: RoleARN(scope, id)}
	for _, inline := range r.Properties.Policies {
		statements, err := statementsOf(scope, inline.PolicyDocument)
		if err != nil {
			return err
		}
		role.statements = append(role.statements, statements...)
	}
	e.roles[roleName] = role
	return nil
}

func statementsOf(s policy.Scope, raw json.RawMessage) ([]policy.Statement, error) {
	resolved, err := Resolve(s, raw)
	if err != nil {
		return nil, err
	}
	var parsed policy.Document
	decoder := json.NewDecoder(bytes.NewReader(resolved))
	// Skipping NotAction or NotResource would change a statement's meaning.
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&parsed); err != nil {
		return nil, err
	}
	return parsed.Statement, check(parsed)
}

// Resolve replaces Ref, Fn::GetAtt and Fn::Join in a piece of a template with the scope's values.
func Resolve(s policy.Scope, raw json.RawMessage) (json.RawMessage, error) {
	var tree any
	if err := json.Unmarshal(raw, &tree); err != nil {
		return nil, err
	}
	r := resolver{values: map[string]string{
		"AWS::Partition": s.Partition, "AWS::Region": s.Region, "AWS::AccountId": s.Account,
		"AWS::URLSuffix": "amazonaws.com",
		policy.TableID:   s.Table, policy.SharedSecurityGroupID + ".GroupId": s.SharedSecurityGroup,
		policy.ForwarderRoleID + ".Arn": RoleARN(s, policy.ForwarderRoleID),
	}}
	for _, function := range topology.Functions {
		r.values[policy.RoleID(function)+".Arn"] = RoleARN(s, policy.RoleID(function))
	}
	tree = r.resolve(tree)
	if len(r.missing) > 0 {
		return nil, fmt.Errorf("the scope has no value for %s", strings.Join(r.missing, ", "))
	}
	return json.Marshal(tree)
}

type resolver struct {
	values  map[string]string
	missing []string
}

func (r *resolver) resolve(node any) any {
	switch node := node.(type) {
	case []any:
		for i, item := range node {
			node[i] = r.resolve(item)
		}
	case map[string]any:
		for key, item := range node {
			node[key] = r.resolve(item)
		}
		if name, ok := node["Ref"].(string); ok {
			return r.value(name)
		}
		if path, ok := node["Fn::GetAtt"]; ok {
			return r.value(join(".", path))
		}
		if args, ok := node["Fn::Join"].([]any); ok && len(args) == 2 {
			return join(fmt.Sprint(args[0]), args[1])
		}
	}
	return node
}

func (r *resolver) value(name string) string {
	if r.values[name] == "" {
		r.missing = append(r.missing, name)
	}
	return r.values[name]
}

func join(separator string, list any) string {
	items, _ := list.([]any)
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = fmt.Sprint(item)
	}
	return strings.Join(parts, separator)
}
