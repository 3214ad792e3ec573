package query

import (
	"cmp"
	"encoding/json"
	"errors"
	"math"
	"math/big"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/opscast/opscast/ops/dynamic"
	"github.com/opscast/opscast/services/mqtt/internal/engine"
	"github.com/opscast/opscast/services/mqtt/internal/text"
)

// A Value is a JSON value. The zero Value is NULL.
type Value = gjson.Result

// A Row holds a value for each of a query's columns.
type Row []Value

// Select returns the row for a message, or nil if the condition does not hold.
// The error says why the condition could not be decided, unless that was just for a missing member.
func (q *Query) Select(m *engine.Message) (Row, error) {
	s := &scope{message: m}
	if decoded := text.Decode(m.Payload); json.Valid(decoded) {
		s.payload, s.isJSON = string(decoded), true
	} else {
		s.payload = string(m.Payload)
	}
	for _, value := range q.selected {
		s.row = append(s.row, value(s))
	}
	if q.where == nil {
		return s.row, nil
	}
	switch q.where(s).Type {
	case gjson.True:
		return s.row, nil
	case gjson.Null:
		return nil, s.doubt
	default:
		return nil, nil
	}
}

// JSON returns a row as an object.
func (q *Query) JSON(row Row) []byte {
	b := []byte{'{'}
	for i, v := range row {
		b = append(dynamic.AppendString(b, q.Columns[i]), ':')
		if v.Type == gjson.String {
			b = dynamic.AppendString(b, v.Str)
		} else {
			b = append(b, cmp.Or(v.Raw, "null")...)
		}
		b = append(b, ',')
	}
	b[len(b)-1] = '}'
	return b
}

// Integer returns a number that is written as an integer, exactly.
func Integer(v Value) (int64, bool) {
	n, err := strconv.ParseInt(v.Raw, 10, 64)
	return n, err == nil && v.Type == gjson.Number
}

type scope struct {
	message *engine.Message
	payload string
	isJSON  bool
	row     Row
	doubt   error // why some value is NULL that the rule's author would not expect to be
}

var (
	errNotJSON = errors.New("its payload is not JSON")
	errKinds   = errors.New("the condition meets a value of another kind, such as a number in quotes")
)

type expr func(*scope) Value

func str(s string) Value    { return Value{Type: gjson.String, Str: s} }
func integer(n int64) Value { return gjson.Parse(strconv.FormatInt(n, 10)) }
func boolean(b bool) Value  { return gjson.Parse(strconv.FormatBool(b)) }

func constant(v Value) expr { return func(*scope) Value { return v } }
func column(i int) expr     { return func(s *scope) Value { return s.row[i] } }
func isNull(e expr) expr    { return func(s *scope) Value { return boolean(e(s).Type == gjson.Null) } }

var fieldNames = []string{"topic", "payload", "qos", "retain", "clientid", "username", "timestamp"}

func field(name string) expr {
	return func(s *scope) Value {
		switch m := s.message; name {
		case "topic":
			return str(m.Topic)
		case "qos":
			return integer(int64(m.QoS))
		case "retain":
			return boolean(m.Retain)
		case "clientid":
			return str(m.From.ID)
		case "username":
			return str(m.From.User)
		case "timestamp":
			return integer(m.Time.UnixMilli())
		}
		if s.isJSON {
			return gjson.Parse(s.payload)
		}
		return str(s.payload)
	}
}

func member(path string) expr {
	return func(s *scope) Value {
		if !s.isJSON {
			s.doubt = errNotJSON
			return Value{}
		}
		return gjson.Get(s.payload, path)
	}
}

func not(e expr) expr {
	return func(s *scope) Value {
		if v := e(s); v.IsBool() {
			return boolean(!v.Bool())
		}
		return Value{}
	}
}

func binary(operator string, left, right expr) expr {
	apply := compare
	switch operator {
	case "AND", "OR":
		apply = logic
	case "+", "-", "*", "/":
		apply = arithmetic
	}
	return func(s *scope) Value {
		a, b := left(s), right(s)
		result := apply(operator, a, b)
		if result.Type == gjson.Null && a.Type != b.Type && a.Type != gjson.Null && b.Type != gjson.Null {
			s.doubt = errKinds
		}
		return result
	}
}

// logic is SQL's, in which NULL is unknown.
func logic(operator string, a, b Value) Value {
	decisive := boolean(operator == "OR")
	if a.Type == decisive.Type || b.Type == decisive.Type {
		return decisive
	}
	if a.IsBool() && b.IsBool() {
		return a
	}
	return Value{}
}

// compare gives NULL for values of different kinds.
func compare(operator string, a, b Value) Value {
	x, xWhole := Integer(a)
	y, yWhole := Integer(b)
	var order int
	switch {
	case xWhole && yWhole:
		order = cmp.Compare(x, y)
	case a.Type == gjson.Number && b.Type == gjson.Number:
		order = cmp.Compare(a.Num, b.Num)
	case a.Type == gjson.String && b.Type == gjson.String:
		order = cmp.Compare(a.Str, b.Str)
	case a.IsBool() && b.IsBool():
		order = cmp.Compare(a.Int(), b.Int())
	default:
		return Value{}
	}
	switch operator {
	case "=":
		return boolean(order == 0)
	case "<":
		return boolean(order < 0)
	case "<=":
		return boolean(order <= 0)
	case ">":
		return boolean(order > 0)
	case ">=":
		return boolean(order >= 0)
	}
	return boolean(order != 0)
}

// arithmetic is exact where the operands and the result are 64-bit integers. What is no finite number is NULL.
func arithmetic(operator string, a, b Value) Value {
	if a.Type != gjson.Number || b.Type != gjson.Number {
		return Value{}
	}
	x, xWhole := Integer(a)
	y, yWhole := Integer(b)
	whole, exact, result := xWhole && yWhole, big.NewInt(x), 0.0
	switch operator {
	case "+":
		exact, result = exact.Add(exact, big.NewInt(y)), a.Num+b.Num
	case "-":
		exact, result = exact.Sub(exact, big.NewInt(y)), a.Num-b.Num
	case "*":
		exact, result = exact.Mul(exact, big.NewInt(y)), a.Num*b.Num
	default:
		whole, result = false, a.Num/b.Num
	}
	if whole && exact.IsInt64() {
		return integer(exact.Int64())
	}
	if math.IsNaN(result) || math.IsInf(result, 0) {
		return Value{}
	}
	return gjson.Parse(strconv.FormatFloat(result, 'g', -1, 64))
}
