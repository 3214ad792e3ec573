package api

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/opscast/opscast/services/mqtt/internal/text"
)

// maxMembers bounds each array and object. Decoded, a short member can take a hundred times its bytes.
const maxMembers, maxDepth = 1000, 8

var errEmpty = errors.New("it is empty")

// decode reads a request's JSON.
func decode[T any](r *http.Request) (value T, err error) {
	body, err := io.ReadAll(r.Body)
	if errors.As(err, new(*http.MaxBytesError)) {
		return value, failure{http.StatusRequestEntityTooLarge, "the request's body has over 16 MiB"}
	}
	if err == nil {
		err = unmarshal(text.Decode(body), &value)
	}
	if err != nil {
		return value, fmt.Errorf("the request's body: %w", err)
	}
	return value, nil
}

func unmarshal[T any](body []byte, value *T) error {
	if !utf8.Valid(body) { // package json would change the text unasked
		return errors.New("it is not UTF-8")
	}
	if len(bytes.TrimSpace(body)) == 0 {
		return errEmpty
	}
	if e, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(body, new(json.RawMessage))); ok {
		return fmt.Errorf("not JSON, at byte %d: %w", e.Offset, e)
	}
	if err := checkShape(gjson.ParseBytes(body), maxDepth); err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(value)
	if e, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s cannot be a JSON %s", cmp.Or(e.Field, "it"), e.Value)
	}
	return err
}

// checkShape also refuses a member that is there twice, of which package json would take the last.
func checkShape(v gjson.Result, depth int) (err error) {
	if v.Type != gjson.JSON {
		return nil
	}
	n, seen := 0, map[string]bool{}
	v.ForEach(func(key, member gjson.Result) bool {
		switch n++; {
		case n > maxMembers || depth == 0:
			err = fmt.Errorf("it has over %d levels, or over %d members in one array or object", maxDepth, maxMembers)
		case key.Type == gjson.String && seen[key.Str]:
			err = fmt.Errorf("%q is there twice", key.Str)
		default:
			seen[key.Str], err = true, checkShape(member, depth-1)
		}
		return err == nil
	})
	return err
}
