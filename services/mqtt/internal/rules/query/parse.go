// Package query parses the SQL of rules, and runs it on messages.
package query

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/opscast/opscast/services/mqtt/internal/topic"
)

const (
	maxText    = 8192
	maxDepth   = 32
	maxColumns = 128
)

// A Query is a parsed SELECT. It is safe for concurrent use.
type Query struct {
	// Columns are the names of what is selected.
	Columns []string
	// Filters are the topics that it is selected from.
	Filters []string

	selected []expr
	where    expr
}

type token struct {
	text   string
	offset int
}

const wordPattern = `[\pL_][\pL\pN_]*`

var (
	tokenPattern = regexp.MustCompile(`'(?:[^']|'')*'|"(?:[^"]|"")*"|` + wordPattern + `|\d+(?:\.\d+)?(?:[eE][-+]?\d+)?|[<>!]=|<>|\S`)
	isWord       = regexp.MustCompile(`^` + wordPattern + `$`).MatchString
)

// A parser keeps its first error, and from then on sees the end of the text.
type parser struct {
	tokens []token // the last is empty, and stands for the end
	query  Query
	inside bool // of WHERE, which may name columns
	depth  int
	err    error
}

// Parse parses: SELECT * or expressions, FROM "filter", and optionally WHERE condition.
func Parse(text string) (*Query, error) {
	if len(text) > maxText {
		return nil, fmt.Errorf("the SQL has over %d bytes", maxText)
	}
	p := &parser{}
	for _, at := range tokenPattern.FindAllStringIndex(text, -1) {
		p.tokens = append(p.tokens, token{text[at[0]:at[1]], at[0]})
	}
	p.tokens = append(p.tokens, token{offset: len(text)})
	p.expect("SELECT")
	p.list(p.column)
	p.expect("FROM")
	p.list(p.filter)
	if p.inside = true; p.accept("WHERE") {
		p.query.where = p.expression()
	}
	if p.accept(";"); p.peek() != "" {
		p.fail("expected the end")
	}
	if p.err != nil {
		return nil, p.err
	}
	return &p.query, nil
}

func (p *parser) peek() string { return p.tokens[0].text }

func (p *parser) next() string {
	text := p.peek()
	if len(p.tokens) > 1 {
		p.tokens = p.tokens[1:]
	}
	return text
}

func (p *parser) fail(message string) {
	if p.err == nil {
		found := "the end"
		if p.peek() != "" {
			found = fmt.Sprintf("%q", p.peek())
		}
		p.err = fmt.Errorf("at byte %d, %s: %s", p.tokens[0].offset+1, found, message)
		p.tokens = p.tokens[len(p.tokens)-1:]
	}
}

func (p *parser) accept(text string) bool {
	if !strings.EqualFold(p.peek(), text) {
		return false
	}
	p.next()
	return true
}

func (p *parser) expect(text string) {
	if !p.accept(text) {
		p.fail("expected " + text)
	}
}

func (p *parser) list(item func()) {
	for item(); p.accept(","); {
		item()
	}
}

func quoted(text string) bool { return len(text) > 1 && (text[0] == '"' || text[0] == '\'') }

func unquote(text string) string {
	return strings.ReplaceAll(text[1:len(text)-1], text[:1]+text[:1], text[:1])
}

func digits(text string) bool { return text != "" && text[0] >= '0' && text[0] <= '9' }

func (p *parser) filter() {
	if !quoted(p.peek()) {
		p.fail("expected a topic filter in quotes")
	} else if err := topic.CheckFilter(unquote(p.peek())); err != nil {
		p.fail(err.Error())
	} else {
		p.query.Filters = append(p.query.Filters, unquote(p.next()))
	}
}

func (p *parser) column() {
	if p.accept("*") {
		for _, name := range fieldNames {
			p.addColumn(name, field(name))
		}
		return
	}
	start := p.tokens
	value := p.expression()
	// A field or a path is named by its last word.
	used := start[:len(start)-len(p.tokens)]
	plain := len(used) > 0 && !slices.ContainsFunc(used, func(t token) bool { return t.text != "." && !isWord(t.text) })
	switch named := p.accept("AS"); {
	case named && isWord(p.peek()):
		p.addColumn(p.next(), value)
	case !named && plain:
		p.addColumn(used[len(used)-1].text, value)
	default:
		p.fail("expected AS and a name for the column")
	}
}

func (p *parser) columnIndex(name string) int {
	return slices.IndexFunc(p.query.Columns, func(c string) bool { return strings.EqualFold(c, name) })
}

func (p *parser) addColumn(name string, value expr) {
	if p.columnIndex(name) >= 0 {
		p.fail("two columns are named " + name)
	} else if len(p.query.Columns) == maxColumns {
		p.fail(fmt.Sprint("more columns than ", maxColumns))
	}
	p.query.Columns, p.query.selected = append(p.query.Columns, name), append(p.query.selected, value)
}

// chain parses operands with operators of one precedence between them.
func (p *parser) chain(operand func() expr, operators ...string) expr {
	left := operand()
	for slices.Contains(operators, strings.ToUpper(p.peek())) {
		left = binary(strings.ToUpper(p.next()), left, operand())
	}
	return left
}

func (p *parser) nested(parse func() expr) expr {
	if p.depth == maxDepth {
		p.fail(fmt.Sprint("nested deeper than ", maxDepth))
		return nil
	}
	p.depth++
	defer func() { p.depth-- }()
	return parse()
}

func (p *parser) expression() expr  { return p.chain(p.conjunction, "OR") }
func (p *parser) conjunction() expr { return p.chain(p.negation, "AND") }
func (p *parser) sum() expr         { return p.chain(p.product, "+", "-") }
func (p *parser) product() expr     { return p.chain(p.operand, "*", "/") }

func (p *parser) negation() expr {
	if p.accept("NOT") {
		return not(p.nested(p.negation))
	}
	value := p.chain(p.sum, "=", "!=", "<>", "<", "<=", ">", ">=")
	if p.accept("IS") {
		if value = isNull(value); p.accept("NOT") {
			value = not(value)
		}
		p.expect("NULL")
	}
	return value
}

func (p *parser) operand() expr {
	switch text := strings.ToLower(p.peek()); {
	case p.accept("("):
		value := p.nested(p.expression)
		p.expect(")")
		return value
	case p.accept("-"):
		return binary("-", constant(integer(0)), p.nested(p.operand))
	case quoted(text):
		return constant(str(unquote(p.next())))
	case digits(text) && gjson.Valid(text) || text == "true" || text == "false" || text == "null":
		p.next()
		return constant(gjson.Parse(text))
	case text == "payload" && (p.tokens[1].text == "." || p.tokens[1].text == "["):
		p.next()
		return p.path()
	case p.inside && p.columnIndex(text) >= 0:
		return column(p.columnIndex(p.next()))
	case slices.Contains(fieldNames, text):
		p.next()
		return field(text)
	}
	p.fail("expected a value, payload.NAME, or one of " + strings.Join(fieldNames, ", "))
	return nil
}

func (p *parser) path() expr {
	var steps []string
	for dot := p.accept("."); dot || p.accept("["); dot = p.accept(".") {
		switch text := p.peek(); {
		case quoted(text):
			steps = append(steps, gjson.Escape(unquote(p.next())))
		case dot && isWord(text) || !dot && digits(text):
			steps = append(steps, gjson.Escape(p.next()))
		default:
			p.fail(`expected .name, ."name" or [index]`)
		}
		if !dot {
			p.expect("]")
		}
	}
	return member(strings.Join(steps, "."))
}
