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

// condition is a parsed expression. Its op is a comparator, a function or AND, OR, NOT or BETWEEN.
type condition struct {
	op       string
	parts    []*condition
	operands []operand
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

// holds is true for a nil condition.
func (c *condition) holds(it item) bool {
	if c == nil {
		return true
	}
	switch c.op {
	case "AND":
		return c.parts[0].holds(it) && c.parts[1].holds(it)
	case "OR":
		return c.parts[0].holds(it) || c.parts[1].holds(it)
	case "NOT":
		return !c.parts[0].holds(it)
	case "attribute_exists":
		return c.operands[0].of(it) != nil
	case "attribute_not_exists":
		return c.operands[0].of(it) == nil
	}
	left, right := c.operands[0].of(it), c.operands[1].of(it)
	switch c.op {
	case "begins_with":
		return text(left) != "" && strings.HasPrefix(text(left), text(right))
	case "=":
		return equal(left, right)
	case "<>":
		return !equal(left, right)
	}
	sign, ordered := order(left, right)
	switch c.op {
	case "BETWEEN":
		upper, ok := order(left, c.operands[2].of(it))
		return ordered && ok && sign >= 0 && upper <= 0
	case "<":
		return ordered && sign < 0
	case "<=":
		return ordered && sign <= 0
	case ">":
		return ordered && sign > 0
	}
	return ordered && sign >= 0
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
	case strings.HasPrefix(p.rest, "<=") || strings.HasPrefix(p.rest, ">=") || strings.HasPrefix(p.rest, "<>"):
		return p.rest[:2]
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
		p.fail("expected %q, not %q", token, p.peek())
	}
}

func (p *parser) condition(expression *string) *condition {
	if expression == nil {
		return nil
	}
	p.rest = *expression
	parsed := p.disjunction()
	p.expect("")
	return parsed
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

func (p *parser) disjunction() *condition {
	left := p.conjunction()
	for p.accept("OR") {
		left = &condition{op: "OR", parts: []*condition{left, p.conjunction()}}
	}
	return left
}

func (p *parser) conjunction() *condition {
	left := p.term()
	for p.accept("AND") {
		left = &condition{op: "AND", parts: []*condition{left, p.term()}}
	}
	return left
}

func (p *parser) term() *condition {
	if p.accept("NOT") {
		return &condition{op: "NOT", parts: []*condition{p.term()}}
	}
	if p.accept("(") {
		inner := p.disjunction()
		p.expect(")")
		return inner
	}
	if token := p.peek(); token == "attribute_exists" || token == "attribute_not_exists" || token == "begins_with" {
		call := &condition{op: p.next()}
		p.expect("(")
		call.operands = []operand{p.operand()}
		if token == "begins_with" {
			p.expect(",")
			call.operands = append(call.operands, p.operand())
		}
		p.expect(")")
		return call
	}
	left, op := p.operand(), strings.ToUpper(p.next())
	if !slices.Contains([]string{"=", "<>", "<", "<=", ">", ">=", "BETWEEN"}, op) {
		p.fail("expected a comparator, not %q", op)
	}
	comparison := &condition{op: op, operands: []operand{left, p.operand()}}
	if op == "BETWEEN" {
		p.expect("AND")
		comparison.operands = append(comparison.operands, p.operand())
	}
	return comparison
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
