package query

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/opscast/opscast/services/mqtt/internal/engine"
)

const sample = `{"x": 12, "big": 9007199254740993, "s": "it's", "on": true, "a.b": 1, "p": {"q": [1.5, 2]}}`

func message(payload string) *engine.Message {
	return &engine.Message{Topic: "t/1", Payload: []byte(payload), QoS: 1, From: engine.Client{ID: "c", User: "u"}}
}

var selections = []struct{ sql, payload, want string }{
	{`SELECT payload.x AS x, topic FROM "t/#" WHERE x > 10`, sample, `{"x":12,"topic":"t/1"}`},
	{`SELECT payload.x AS x FROM "t/#" WHERE x > 12`, sample, ``},
	{`select payload.p.q[0] as q, payload."a.b" as ab, payload.none from 'a', 'b';`, sample, `{"q":1.5,"ab":1,"none":null}`},
	{`SELECT payload.big + 1 AS n FROM "t" WHERE payload.big != 9007199254740992`, sample, `{"n":9007199254740994}`},
	{`SELECT 1 + 2 * -payload.x AS n, 7 / 2 AS h, 1 / 0 AS z FROM "t"`, sample, `{"n":-23,"h":3.5,"z":null}`},
	{`SELECT payload.s FROM "t" WHERE s = 'it''s' AND (payload.on OR qos = 0) AND NOT retain`, sample, `{"s":"it's"}`},
	{`SELECT qos FROM "t" WHERE NOT payload.none > 1`, sample, ``},
	{`SELECT qos FROM "t" WHERE payload.none > 1 OR payload.x IS NOT NULL`, sample, `{"qos":1}`},
	{`SELECT qos FROM "t" WHERE payload.s > 1`, sample, ``},
	{`SELECT payload, clientid, username FROM "t" WHERE payload >= 21.5`, `21.5`, `{"payload":21.5,"clientid":"c","username":"u"}`},
	{`SELECT payload, payload.x FROM "t"`, `{"x": 1`, `{"payload":"{\"x\": 1","x":null}`},
}

func TestSelections(t *testing.T) {
	for _, c := range selections {
		q, err := Parse(c.sql)
		if err != nil {
			t.Errorf("%s: %v", c.sql, err)
			continue
		}
		got := ""
		if row, _ := q.Select(message(c.payload)); row != nil {
			got = string(q.JSON(row))
		}
		if got != c.want {
			t.Errorf("%s gives %s", c.sql, got)
		}
	}
}

func TestAConditionThatCannotBeDecidedSaysWhy(t *testing.T) {
	q, err := Parse(`SELECT payload.x AS x FROM "t" WHERE x > 10`)
	if err != nil {
		t.Fatal(err)
	}
	for payload, want := range map[string]error{`{"x": "11"}`: errKinds, `{"x": 11,}`: errNotJSON, `{"y": 11}`: nil, "\ufeff" + `{"x": 1}`: nil} {
		if row, err := q.Select(message(payload)); row != nil || !errors.Is(err, want) {
			t.Errorf("%s gives %v, %v", payload, row, err)
		}
	}
}

func TestErrorsSayWhereAndWhat(t *testing.T) {
	for sql, want := range map[string]string{
		``:                                    "expected SELECT",
		`SELECT x FROM "t"`:                   `at byte 8, "x": expected a value`,
		`SELECT qos + 1 FROM "t"`:             "expected AS",
		`SELECT *, qos FROM "t"`:              "two columns are named qos",
		`SELECT qos FROM t`:                   "in quotes",
		`SELECT qos FROM "a#"`:                "whole level",
		`SELECT qos FROM "t" WHERE qos = 'a`:  "expected a value",
		`SELECT qos FROM "t"; DROP TABLE t`:   "expected the end",
		`SELECT ` + strings.Repeat("(", 1000): "nested deeper",
	} {
		if _, err := Parse(sql); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s gives %v", sql, err)
		}
	}
}

func FuzzQuery(f *testing.F) {
	for _, c := range selections {
		f.Add(c.sql, c.payload)
	}
	f.Fuzz(func(t *testing.T, sql, payload string) {
		q, err := Parse(sql)
		if err != nil {
			return
		}
		if row, _ := q.Select(message(payload)); row != nil && !json.Valid(q.JSON(row)) {
			t.Fatalf("the row is no JSON: %s", q.JSON(row))
		}
		for _, name := range q.Columns {
			if !isWord(name) {
				t.Fatalf("a column is named %q, which is not safe in a statement", name)
			}
		}
	})
}
