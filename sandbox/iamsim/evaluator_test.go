package iamsim

import (
	"slices"
	"strings"
	"testing"

	"nlbsync.dev/nlbsync/infra/policy"
	"nlbsync.dev/nlbsync/sandbox/simcall"
)

var scope = policy.Scope{Partition: "aws-cn", Region: "cn-north-1", Account: "111122223333", Table: "records"}

func withRole(properties string) (*Evaluator, error) {
	return FromTemplate([]byte(`{"Resources": {"TagsRole": {"Type": "AWS::IAM::Role", "Properties": `+properties+`}}}`),
		scope)
}

func inline(statements string) string {
	return `{"Policies": [{"PolicyDocument": {"Statement": [` + statements + `]}}]}`
}

func evaluator(t *testing.T, statements string) *Evaluator {
	t.Helper()
	e, err := withRole(inline(statements))
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func TestConditions(t *testing.T) {
	for _, test := range []struct {
		condition string
		values    []string
		want      bool
	}{
		{`"StringEquals": {"k": ["a", "b"]}`, []string{"b"}, true},
		{`"StringEquals": {"K": "a"}`, []string{"a"}, true},
		{`"StringEquals": {"k": "a"}`, []string{"A"}, false},
		{`"StringEquals": {"k": "a*"}`, []string{"ab"}, false},
		{`"StringEquals": {"k": "a"}`, nil, false},
		{`"StringEquals": {"k": "a", "other": "b"}`, []string{"a"}, false},
		{`"StringNotEquals": {"k": ["a", "b"]}`, []string{"b"}, false},
		{`"StringNotEquals": {"k": "a"}`, nil, true},
		{`"StringLike": {"k": "a?c*"}`, []string{"abc/d:e"}, true},
		{`"StringLike": {"k": "a?c"}`, []string{"ac"}, false},
		{`"ForAllValues:StringLike": {"k": ["a*", "b"]}`, []string{"a1", "b"}, true},
		{`"ForAllValues:StringLike": {"k": ["a*", "b"]}`, []string{"a1", "c"}, false},
		{`"ForAllValues:StringNotLike": {"k": "a*"}`, []string{"b", "a1"}, false},
		{`"ForAllValues:StringNotLike": {"k": "a*"}`, []string{"b", "c"}, true},
		{`"ForAllValues:StringEquals": {"k": "a"}`, nil, true},
		{`"ForAllValues:StringEquals": {"k": "a"}, "Null": {"k": "false"}`, nil, false},
		{`"ForAllValues:StringNotEqualsIgnoreCase": {"k": ["a", "b"]}`, []string{"c", "B"}, false},
		{`"ForAllValues:StringNotEqualsIgnoreCase": {"k": ["a", "b"]}`, []string{"c", "d"}, true},
		{`"Null": {"k": "true"}`, nil, true},
		{`"Null": {"k": "true"}`, []string{""}, false},
		{`"ArnLike": {"k": "arn:aws:ec2:r:*:vpc/a"}`, []string{"arn:aws:ec2:r:1:vpc/a"}, true},
		{`"ArnLike": {"k": "arn:aws:ec2:r:*:vpc/a"}`, []string{"arn:aws:ec2:r:1:x:vpc/a"}, false},
		{`"Bool": {"k": "false"}`, nil, false},
	} {
		e := evaluator(t, `{"Effect": "Allow", "Action": "s:Do", "Resource": "*", "Condition": {`+test.condition+`}}`)
		access := simcall.Access{Action: "s:Do", Resource: "*", Context: map[string][]string{"k": test.values}}
		if got := e.Allows("tags", access); got != test.want {
			t.Errorf("%s of %q is %v", test.condition, test.values, got)
		}
	}
}

func TestDenyWinsAndOnlyAllowedCallsCountAsUse(t *testing.T) {
	e := evaluator(t, `
		{"Effect": "Allow", "Action": ["s:Get", "s:Put", "s:List*"],
		 "Resource": {"Fn::Join": ["", ["arn:", {"Ref": "AWS::Partition"}, ":s:::", {"Ref": "Table"}, "/*"]]}},
		{"Effect": "Deny", "Action": "s:*", "Resource": "arn:aws-cn:s:::records/secret"}`)
	for _, test := range []struct {
		role, action, resource string
		want                   bool
	}{
		{"tags", "s:get", "arn:aws-cn:s:::records/a/b", true},
		{"tags", "s:ListAll", "arn:aws-cn:s:::records/a", true},
		{"tags", "s:Put", "arn:aws-cn:s:::records/secret", false},
		{"tags", "s:Put", "arn:aws:s:::records/a", false},
		{"tags", "s:Put", "*", false},
		{"tags", "s:Delete", "arn:aws-cn:s:::records/a", false},
		{"user", "s:Put", "arn:aws-cn:s:::records/a", false},
	} {
		err := e.Authorize(simcall.Call{Caller: test.role, Access: func() []simcall.Access {
			return []simcall.Access{{Action: test.action, Resource: test.resource}}
		}})
		if (err == nil) != test.want {
			t.Errorf("%+v: %v", test, err)
		}
	}
	want := []policy.Grant{{Role: "tags", Action: "s:List*"}, {Role: "tags", Action: "s:Put"}}
	if got := e.Unused(); !slices.Equal(got, want) {
		t.Errorf("unused grants are %v, want %v", got, want)
	}
}

func TestWhatCannotBeEvaluatedIsRefused(t *testing.T) {
	for want, properties := range map[string]string{
		"NotAction": inline(`{"Effect": "Allow", "NotAction": "s:Do", "Resource": "*"}`),
		"DateLessThan": inline(`{"Effect": "Allow", "Action": "s:Do", "Resource": "*", "Condition": {"DateLessThan": ` +
			`{"k": "v"}}}`),
		"Bucket":          inline(`{"Effect": "Allow", "Action": "s:Do", "Resource": {"Ref": "Bucket"}}`),
		"Fn::Sub":         inline(`{"Effect": "Allow", "Action": "s:Do", "Resource": {"Fn::Sub": "x"}}`),
		"inline policies": `{"ManagedPolicyArns": ["arn:aws:iam::aws:policy/AdministratorAccess"]}`,
	} {
		if _, err := withRole(properties); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error about %s", err, want)
		}
	}
}
