package msgsim

import (
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
)

// reservedWords are those of DynamoDB's reserved words that would tempt as attribute names.
var reservedWords = strings.Fields(
	`ACTION AND BETWEEN COUNT COUNTER DATA DATE DURATION GROUP HASH IN INDEX ITEM KEY KEYS NAME NOT OR
	OWNER RECORD RELEASE RESOURCE ROLE SEQUENCE SIZE SOURCE STATE STATUS TABLE TIME TIMESTAMP TOKEN TTL TYPE UNTIL
	USER VALUE VALUES`)

var functions = []string{"attribute_exists", "attribute_not_exists", "begins_with"}

// condition is terms joined by AND. The simulator refuses the rest of DynamoDB's grammar.
type condition []term

// term's op is = or one of the functions. Those that test for an attribute have no right operand.
type term struct {
	op          string
	left, right operand
}

// operand is a top-level attribute's name or a literal value.
type operand struct {
	name  string
	value types.AttributeValue
}

func (o operand) of(it item) types.AttributeValue {
	if o.value != nil {
		return o.value
	}
	return it[o.name]
}

// holds is true for an empty condition.
func (c condition) holds(it item) bool {
	return !slices.ContainsFunc(c, func(t term) bool { return !t.holds(it) })
}

func (t term) holds(it item) bool {
	left, right := t.left.of(it), t.right.of(it)
	switch t.op {
	case "attribute_exists":
		return left != nil
	case "attribute_not_exists":
		return left == nil
	case "begins_with":
		return text(left) != "" && strings.HasPrefix(text(left), text(right))
	}
	return equal(left, right)
}

// parser reads the expressions of one request, which share their placeholders.
// It keeps the first error, which finish returns.
type parser struct {
	names  map[string]string
	values item
	used   []string
	rest   string
	err    error
}

func (p *parser) fail(format string, args ...any) {
	if p.err == nil {
		p.err = invalid("Invalid expression: "+format, args...)
	}
	p.rest = ""
}

// finish refuses placeholders that no expression used, as DynamoDB does.
func (p *parser) finish() error {
	for name := range p.names {
		if !slices.Contains(p.used, name) {
			p.fail("ExpressionAttributeNames has %q, which is unused", name)
		}
	}
	for name := range p.values {
		if !slices.Contains(p.used, name) {
			p.fail("ExpressionAttributeValues has %q, which is unused", name)
		}
	}
	if p.names != nil && len(p.names) == 0 || p.values != nil && len(p.values) == 0 {
		p.fail("ExpressionAttributeNames and ExpressionAttributeValues must not be empty")
	}
	if _, err := itemSize(p.values); err != nil {
		return err
	}
	return p.err
}

func notInWord(r rune) bool {
	return r != '_' && (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z')
}

func (p *parser) peek() string {
	p.rest = strings.TrimLeft(p.rest, " \t\n")
	switch {
	case p.rest == "":
		return ""
	case p.rest[0] != '#' && p.rest[0] != ':' && notInWord(rune(p.rest[0])):
		return p.rest[:1]
	}
	if end := strings.IndexFunc(p.rest[1:], notInWord); end >= 0 {
		return p.rest[:end+1]
	}
	return p.rest
}

func (p *parser) next() string {
	token := p.peek()
	p.rest = p.rest[len(token):]
	return token
}

func (p *parser) accept(token string) bool {
	if !strings.EqualFold(p.peek(), token) {
		return false
	}
	p.next()
	return true
}

func (p *parser) expect(token string) {
	if !p.accept(token) {
		p.fail("expected %q, not %q; only =, AND and %v are simulated", token, p.peek(), functions)
	}
}

func (p *parser) condition(expression *string) (terms condition) {
	if expression == nil {
		return nil
	}
	p.rest = *expression
	for more := true; more; more = p.accept("AND") {
		terms = append(terms, p.term())
	}
	p.expect("")
	return terms
}

func (p *parser) projection(expression *string) (names []string) {
	if expression == nil {
		return nil
	}
	p.rest = *expression
	for more := true; more; more = p.accept(",") {
		names = append(names, p.operand().name)
	}
	p.expect("")
	return names
}

func (p *parser) term() term {
	if !slices.Contains(functions, p.peek()) {
		left := p.operand()
		p.expect("=")
		return term{"=", left, p.operand()}
	}
	call := term{op: p.next()}
	p.expect("(")
	call.left = p.operand()
	if call.op == "begins_with" {
		p.expect(",")
		call.right = p.operand()
	}
	p.expect(")")
	return call
}

func (p *parser) operand() operand {
	token := p.next()
	p.used = append(p.used, token)
	switch {
	case strings.HasPrefix(token, ":") && p.values[token] != nil:
		return operand{value: p.values[token]}
	case strings.HasPrefix(token, "#") && p.names[token] != "":
		return operand{name: p.names[token]}
	case token == "" || notInWord(rune(token[0])):
		p.fail("%q is neither an attribute name nor a defined placeholder", token)
	case slices.Contains(reservedWords, strings.ToUpper(token)):
		p.fail("attribute name is a reserved keyword: %s", token)
	}
	return operand{name: token}
}
