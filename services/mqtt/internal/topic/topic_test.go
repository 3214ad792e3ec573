package topic

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

// paths returns every path of up to depth of these levels that check accepts.
func paths(check func(string) error, depth int, levels ...string) (all []string) {
	for last := levels; depth > 0; depth-- {
		all, last = append(all, last...), nil
		for _, path := range all {
			for _, level := range levels {
				last = append(last, path+"/"+level)
			}
		}
	}
	slices.Sort(all)
	return slices.DeleteFunc(slices.Compact(all), func(path string) bool { return check(path) != nil })
}

// matching is the specification's rule, as a regular expression.
func matching(filter string, names []string) []string {
	pattern := regexp.MustCompile("^" + strings.NewReplacer("$", `\$`, "+", "[^/]*", "/#", "(/.*)?", "#", ".*").Replace(filter) + "$")
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return !pattern.MatchString(name) || name[0] == '$' && (filter[0] == '+' || filter[0] == '#')
	})
}

func sorted(values []*string) (texts []string) {
	for _, v := range values {
		texts = append(texts, *v)
	}
	slices.Sort(texts)
	return texts
}

func TestEveryWayOfMatchingAgreesWithTheSpecification(t *testing.T) {
	names, filters := paths(CheckName, 4, "a", "b", "", "$s"), paths(CheckFilter, 3, "a", "$s", "+", "#")
	var byName, byFilter Tree[string]
	for _, name := range names {
		byName.Put(name, &name)
	}
	matches, filtersOf := map[string][]string{}, map[string][]string{}
	for _, filter := range filters {
		byFilter.Put(filter, &filter)
		matches[filter] = matching(filter, names)
		if got := sorted(byName.Names(nil, filter)); !slices.Equal(got, matches[filter]) {
			t.Errorf("%s finds the names %q", filter, got)
		}
		for _, name := range names {
			want := slices.Contains(matches[filter], name)
			if Covers(filter, name) != want {
				t.Errorf("Covers(%s, %s) is not %v", filter, name, want)
			} else if want {
				filtersOf[name] = append(filtersOf[name], filter)
			}
		}
	}
	for _, name := range names {
		if got := sorted(byFilter.Filters(nil, name)); !slices.Equal(got, filtersOf[name]) {
			t.Errorf("%s finds the filters %q", name, got)
		}
		byName.Delete(name)
	}
	if len(byName.children) != 0 {
		t.Error("an emptied tree keeps branches")
	}
	for _, a := range filters {
		for _, b := range filters {
			outside := slices.DeleteFunc(slices.Clone(matches[b]), func(name string) bool { return Covers(a, name) })
			if Covers(a, b) && len(outside) > 0 || Overlap(a, b) != (len(outside) < len(matches[b])) {
				t.Errorf("%s and %s: Covers is %v, Overlap is %v", a, b, Covers(a, b), Overlap(a, b))
			}
		}
	}
}

func TestBadSubscriptions(t *testing.T) {
	for _, text := range []string{"", "a#", "#/a", "a/+b", "$share/g", "$share//a", "$share/+/a", strings.Repeat("/", maxLevels)} {
		if _, _, err := ParseSubscription(text); err == nil {
			t.Errorf("%q passes", text)
		}
	}
}

func TestAFilledInValueStaysOneLevel(t *testing.T) {
	if got := Expand("${clientid}/${username}/${topic}/${x}", "${topic}", "$a/#+%", "t/u"); got != "%24a%2F%23%2B%25/%24{topic}/t/u/${x}" {
		t.Error(got)
	}
}
