package config

import (
	"cmp"
	"slices"
	"strings"

	"github.com/beevik/etree"

	"github.com/opscast/opscast/internal/suggest"
)

// level describes an element that holds settings. Its lists have a space between names.
type level struct {
	kind     string // in messages
	types    string // what its type attribute may be
	identity string // the element that names it
	elements string // those that are read in it
}

const (
	extensionElements = "encoding delivery maxRate historyDepth lifespan keyFile"
	sharedElements    = "inSocketBufferSize outSocketBufferSize " + extensionElements
	linkElements      = "localInterface timeToLive resendNum resendTimeMs registerTimeMs " + sharedElements
)

var (
	fileLevel   = level{elements: "root"}
	rootLevel   = level{elements: "ops_config"}
	configLevel = level{types: "DefaultOPSConfigImpl", elements: "domains"}
	domainLevel = level{"domain", "Domain MulticastDomain", "domainID", "domainID domainAddress metaDataMcPort debugMcPort " +
		"optNonVirt heartbeatPeriod heartbeatTimeout topics channels transports " + linkElements}
	channelLevel   = level{"channel", "Channel", "name", "name linktype address port sampleMaxSize " + linkElements}
	topicLevel     = level{"topic", "Topic", "name", "name dataType transport address port sampleMaxSize useAck " + sharedElements}
	transportLevel = level{"transport", "Transport", "channelID", "channelID topics"}
)

// find returns the name in a list that equals name but for case, or "".
func find(list, name string) string {
	for known := range strings.FieldsSeq(list) {
		if strings.EqualFold(known, name) {
			return known
		}
	}
	return ""
}

// section is an element of some level, with its children sorted out.
type section struct {
	*reader
	el       *etree.Element
	scope    string
	children map[string]*etree.Element // by their right names; of repeated ones, that which OPS reads
}

// open checks the names of an element's children and attributes.
func (r *reader) open(el *etree.Element, lv level, scope string) *section {
	s := &section{reader: r, el: el, scope: scope, children: map[string]*etree.Element{}}
	children := el.ChildElements()
	for _, child := range children {
		name := find(lv.elements, child.Tag)
		if first := s.children[name]; name != "" && (first == nil || first.Tag != name && child.Tag == name) {
			s.children[name] = child
		}
	}
	if lv.identity != "" {
		s.scope = within(scope, lv.kind, tidy(content(s.children[lv.identity])))
	}
	s.checkAttributes(lv)
	for _, child := range children {
		switch name := find(lv.elements, child.Tag); {
		case name == "":
			s.unknown(child, lv.elements)
		case s.children[name] != child:
			s.warnf(s.at(child), "repeated; as in OPS, only the one on line %d counts", s.doc.lines[s.children[name]])
		default:
			s.checkCase(child, name)
			s.checkNoAttributes(child, name)
		}
	}
	s.checkLooseText(el)
	return s
}

func (s *section) at(el *etree.Element) place {
	return place{file: s.file, line: s.doc.lines[el], scope: s.scope, element: el.Tag}
}

// place returns where the named child is, or where it is missing.
func (s *section) place(element string) place {
	at := s.at(s.el)
	if child := s.children[element]; child != nil {
		at = s.at(child)
	}
	at.element = element
	return at
}

func (s *section) checkCase(el *etree.Element, name string) {
	if el.Tag != name && !isExtension(name) {
		s.warnf(s.at(el), "stock OPS ignores this element; write <%s>", name)
	}
}

func isExtension(name string) bool { return find(extensionElements, name) != "" }

func (s *section) checkAttributes(lv level) {
	typ, exact := "", false
	for _, a := range s.el.Attr {
		switch {
		case strings.EqualFold(a.Key, "type") && a.Space == "":
			typ, exact = a.Value, a.Key == "type"
		case isExtension(a.Key):
			s.errorf(s.at(s.el), "%s is an element, not an attribute", a.Key)
		case find(lv.elements, a.Key) != "":
			s.warnf(s.at(s.el), "the attribute %s is ignored; write it as an element", a.Key)
		}
	}
	want, _, _ := strings.Cut(lv.types, " ")
	switch known := find(lv.types, strings.TrimSpace(typ)); {
	case want == "":
	case typ != "" && known == "":
		s.errorf(s.at(s.el), "type=%.60q does not belong here; write type=%q", typ, want)
	case !exact || typ == "" || typ != known:
		s.warnf(s.at(s.el), "stock OPS needs exactly type=%q here", want)
	}
}

// checkNoAttributes reports a value, a unit or a setting that is written as an attribute of a setting or a list.
// Only where stock OPS ignores it too is that no error.
func (s *section) checkNoAttributes(el *etree.Element, name string) {
	if name == "root" || name == "ops_config" {
		return
	}
	for _, a := range el.Attr {
		switch {
		case isExtension(name) || isExtension(a.Key):
			s.errorf(s.at(el), "takes no attribute %.60s; each setting is an element, with its value between the tags", a.Key)
		case a.Key != "type":
			s.warnf(s.at(el), "the attribute %.60s is ignored; only what stands between the tags counts", a.Key)
		}
	}
}

// checkLooseText warns of text between elements, which is often a value or a tag that has lost its brackets.
func (s *section) checkLooseText(el *etree.Element) {
	if text := tidy(content(el)); text != "" {
		s.warnf(s.at(el), "the text %.60q stands outside any setting, and is ignored", text)
	}
}

// unknown reports a child that is not among those that its parent may have.
func (s *section) unknown(el *etree.Element, allowed string) {
	var homes []string
	for _, lv := range []level{topicLevel, channelLevel, domainLevel} {
		if find(lv.elements, el.Tag) != "" {
			homes = append(homes, lv.kind)
		}
	}
	switch near := cmp.Or(suggest.Nearest(el.Tag, strings.FieldsSeq(allowed+" keyFile")), guessed(el.Tag)); {
	case strings.EqualFold(el.Tag, "keyFile"): // checkKeysUsed finds these at any depth
	case isExtension(el.Tag):
		s.errorf(s.at(el), "this belongs in a topic, a channel or a domain")
	case len(homes) > 0:
		s.warnf(s.at(el), "ignored here, as in OPS; it belongs in a %s", strings.Join(homes, " or a "))
	case near != "":
		s.errorf(s.at(el), "unknown element; did you mean <%s>?", near)
	default:
		s.warnf(s.at(el), "unknown element, ignored")
	}
}

// guessed returns the element that others call by this name, where ignoring it would lose samples or expose them.
func guessed(name string) string {
	for element, names := range map[string]string{
		"keyFile":        "key keyPath secret password encrypt encrypted encryption",
		"delivery":       "reliable reliability qos",
		"historyDepth":   "history durability",
		"localInterface": "interface networkInterface",
	} {
		if find(names, name) != "" {
			return element
		}
	}
	return ""
}

// items returns the <element> children of the named list, which holds things of the given kind.
func (s *section) items(name, kind string) []*etree.Element {
	list := s.children[name]
	if list == nil {
		return nil
	}
	s.checkLooseText(list)
	return slices.DeleteFunc(list.ChildElements(), func(el *etree.Element) bool {
		switch {
		case strings.EqualFold(el.Tag, "element"):
			s.checkCase(el, "element")
			return false
		case strings.EqualFold(el.Tag, kind):
			s.errorf(s.at(el), "each %s in <%s> is written as an <element>", kind, name)
		default:
			s.unknown(el, "element")
		}
		return true
	})
}

// sections opens the items of the named list.
func (s *section) sections(name string, lv level) []*section {
	var list []*section
	for _, el := range s.items(name, lv.kind) {
		list = append(list, s.open(el, lv, s.scope))
	}
	return list
}
