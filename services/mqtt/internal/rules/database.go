package rules

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-sql-driver/mysql"
	"github.com/tidwall/gjson"
	sqlitedriver "modernc.org/sqlite"
	sqlitelib "modernc.org/sqlite/lib"

	"github.com/opscast/opscast/internal/sqlite"
	"github.com/opscast/opscast/services/mqtt/internal/rules/query"
)

const databaseTimeout = 30 * time.Second

// A Database is where rules insert rows: a SQLite file, or a MySQL data source name.
type Database struct {
	Name   string `toml:"name"`
	SQLite string `toml:"sqlite"`
	MySQL  string `toml:"mysql"`
}

// Check checks the settings, and does not connect.
func (d Database) Check() error {
	if (d.SQLite == "") == (d.MySQL == "") {
		return errors.New("it needs either sqlite or mysql")
	}
	if _, err := mysql.ParseDSN(d.MySQL); err != nil {
		return fmt.Errorf("mysql must be like USER:PASSWORD@tcp(HOST:3306)/DATABASE: %w", err)
	}
	return nil
}

// isIdentifier holds for the names that go into statements. Those of columns are words by the query's grammar.
var isIdentifier = regexp.MustCompile(`^\w{1,64}$`).MatchString

type table struct {
	db        *sql.DB
	statement string
}

func (d Database) openTable(ctx context.Context, name string, columns []string) (t table, err error) {
	t.statement = fmt.Sprintf("INSERT INTO `%s` (`%s`) VALUES (?%s)", name, strings.Join(columns, "`, `"), strings.Repeat(", ?", len(columns)-1))
	ctx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	if d.MySQL != "" {
		if t.db, err = openMySQL(d.MySQL); err != nil {
			return t, err
		}
		err = t.db.PingContext(ctx)
	} else {
		// The tables are the rules' own, so the format has nothing to make.
		if t.db, err = sqlite.Open(ctx, d.SQLite, sqlite.Format{ID: 'O'<<24 | 'M'<<16 | 'Q'<<8 | 'R', Migrations: []string{"SELECT 1"}}); err != nil {
			return t, err
		}
		err = sqlite.Update(ctx, t.db, func(tx *sql.Tx) error { return makeTable(ctx, tx, name, columns) })
	}
	if err != nil {
		return t, errors.Join(err, t.db.Close())
	}
	return t, nil
}

func openMySQL(source string) (*sql.DB, error) {
	config, err := mysql.ParseDSN(source)
	if err != nil {
		return nil, err
	}
	config.Logger = &mysql.NopLogger{}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(connector), nil
}

// makeTable makes a SQLite table, or adds the columns that it lacks.
func makeTable(ctx context.Context, tx *sql.Tx, name string, columns []string) error {
	if _, err := tx.ExecContext(ctx, fmt.Sprintf("CREATE TABLE IF NOT EXISTS `%s` (`%s`)", name, columns[0])); err != nil {
		return err
	}
	for _, column := range columns {
		var found bool
		err := tx.QueryRowContext(ctx, "SELECT count(*) FROM pragma_table_info(?) WHERE name = ? COLLATE NOCASE", name, column).Scan(&found)
		if err == nil && !found {
			_, err = tx.ExecContext(ctx, fmt.Sprintf("ALTER TABLE `%s` ADD COLUMN `%s`", name, column))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// insert adds rows in one transaction. It returns, by index, those whose values the table refused.
func (t table) insert(ctx context.Context, rows []query.Row) (map[int]error, error) {
	if len(rows) == 0 {
		return nil, nil
	}
	// A reload lets the transaction end, so that it is known whether its rows are in.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), databaseTimeout)
	defer cancel()
	refused := map[int]error{}
	return refused, sqlite.Update(ctx, t.db, func(tx *sql.Tx) error {
		statement, err := tx.PrepareContext(ctx, t.statement)
		if err != nil {
			return err
		}
		for i, row := range rows {
			args := make([]any, len(row))
			for j, value := range row {
				args[j] = parameter(value)
			}
			if _, err := statement.ExecContext(ctx, args...); isAboutValues(err) {
				refused[i] = err
			} else if err != nil {
				return err
			}
		}
		return nil
	})
}

func parameter(v query.Value) driver.Value {
	if n, ok := query.Integer(v); ok {
		return n
	}
	switch {
	case v.Type == gjson.Null, math.IsInf(v.Num, 0):
		return nil
	case v.Type == gjson.Number:
		return v.Num
	case v.IsBool():
		return v.Bool()
	case !utf8.ValidString(v.String()):
		return []byte(v.String())
	}
	return v.String()
}

// isAboutValues reports whether trying the same row again would fail again.
func isAboutValues(err error) bool {
	if e, ok := errors.AsType[*mysql.MySQLError](err); ok {
		const truncated, wrongValue, checkFailed = 1265, 1366, 3819
		class := string(e.SQLState[:2])
		return class == "22" || class == "23" || class == "45" || e.Number == truncated || e.Number == wrongValue || e.Number == checkFailed
	}
	e, ok := errors.AsType[*sqlitedriver.Error](err)
	return ok && (e.Code()&0xFF == sqlitelib.SQLITE_CONSTRAINT || e.Code() == sqlitelib.SQLITE_MISMATCH)
}
