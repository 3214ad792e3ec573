package ctlenv

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/opscast/opscast/ops/config"
)

// Match reports whether a topic's name fits a pattern, in which * stands for
// any text and ? for any one character. For many names, use Matcher.
func Match(pattern, name string) bool { return Matcher(pattern)(name) }

// Matcher returns Match for one pattern.
func Matcher(pattern string) func(name string) bool {
	if !strings.ContainsAny(pattern, "*?") {
		return func(name string) bool { return name == pattern }
	}
	quoted := regexp.QuoteMeta(strings.ToValidUTF8(pattern, "?"))
	return regexp.MustCompile("(?s)^" + strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(quoted) + "$").MatchString
}

// Choose returns the topics that fit any of the patterns, in the order of the
// file. No patterns mean all topics. A pattern that fits nothing is an error.
func Choose(d *config.Domain, patterns []string) ([]*config.Topic, error) {
	chosen := make(map[*config.Topic]bool)
	for _, pattern := range patterns {
		fits, found := Matcher(pattern), false
		for _, t := range d.Topics {
			if fits(t.Name) {
				chosen[t], found = true, true
			}
		}
		if found {
			continue
		}
		if strings.ContainsAny(pattern, "*?") {
			return nil, fmt.Errorf("no topic of domain %s fits %q; opsctl topics lists them", d.ID, pattern)
		}
		_, err := d.Topic(pattern) // it suggests a name
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(d.Topics), func(t *config.Topic) bool { return len(patterns) > 0 && !chosen[t] }), nil
}
