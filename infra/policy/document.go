// Package policy declares what each role may do. Tests evaluate it with sandbox/iamsim.
package policy

import (
	"encoding/json"
	"fmt"
)

// Document is an IAM policy.
type Document struct {
	Version   string
	Statement []Statement
}

// Effect says whether a statement grants or forbids.
type Effect string

// A Deny wins over any Allow.
const (
	Allow Effect = "Allow"
	Deny  Effect = "Deny"
)

// Statement has only the elements that the evaluator understands.
type Statement struct {
	Sid       string `json:",omitempty"`
	Effect    Effect
	Principal *Principal `json:",omitempty"`
	Action    Values
	Resource  Values     `json:",omitempty"`
	Condition Conditions `json:",omitempty"`
}

// Principal is whom a queue's policy or a role's trust policy speaks of.
type Principal struct {
	AWS       string `json:",omitempty"`
	Service   string `json:",omitempty"`
	Federated string `json:",omitempty"`
}

// Conditions maps an operator and a context key to the values to compare with.
type Conditions map[string]map[string]Values

// Values is a list that IAM's JSON shows as a bare string when it has one member.
type Values []string

// MarshalJSON implements json.Marshaler.
func (v Values) MarshalJSON() ([]byte, error) {
	if len(v) == 1 {
		return json.Marshal(v[0])
	}
	return json.Marshal([]string(v))
}

// UnmarshalJSON implements json.Unmarshaler.
func (v *Values) UnmarshalJSON(data []byte) error {
	var one string
	if json.Unmarshal(data, &one) == nil {
		*v = Values{one}
		return nil
	}
	if err := json.Unmarshal(data, (*[]string)(v)); err != nil {
		return fmt.Errorf("%s is neither a string nor a list of strings", data)
	}
	return nil
}

func document(statements ...Statement) Document {
	return Document{Version: "2012-10-17", Statement: statements}
}

type condition struct {
	operator, key string
	values        Values
}

func is(operator, key string, values ...string) condition { return condition{operator, key, values} }

// present guards a ForAllValues test, which is also true of a request without the key.
func present(key string) condition { return is("Null", key, "false") }

func allow(sid string, actions, resources Values, conditions ...condition) Statement {
	statement := Statement{Sid: sid, Effect: Allow, Action: actions, Resource: resources}
	for _, c := range conditions {
		if statement.Condition == nil {
			statement.Condition = Conditions{}
		}
		if statement.Condition[c.operator] == nil {
			statement.Condition[c.operator] = map[string]Values{}
		}
		statement.Condition[c.operator][c.key] = c.values
	}
	return statement
}

func deny(sid string, actions, resources Values, conditions ...condition) Statement {
	statement := allow(sid, actions, resources, conditions...)
	statement.Effect = Deny
	return statement
}

func (s Statement) to(principal Principal) Statement {
	s.Principal = &principal
	return s
}

func prefixed(service string) func(...string) Values {
	return func(actions ...string) Values {
		values := make(Values, len(actions))
		for i, action := range actions {
			values[i] = service + ":" + action
		}
		return values
	}
}

var (
	elb      = prefixed("elasticloadbalancing")
	ec2      = prefixed("ec2")
	sqs      = prefixed("sqs")
	dynamodb = prefixed("dynamodb")
)
