package config

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/beevik/etree"
	"golang.org/x/net/html/charset"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxDepth    = 64
	maxElements = 500_000
)

// document is a well-formed file.
type document struct {
	top      *etree.Element   // holds the root element
	elements []*etree.Element // in file order
	lines    map[*etree.Element]int
	isUTF8   bool
}

func parseXML(name string, data []byte) (*document, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	marked := !bytes.Equal(text, data)
	charsets := func(label string, r io.Reader) (io.Reader, error) {
		// A byte order mark outranks the declaration, and one that could be read byte by byte is not in UTF-16.
		if marked || strings.EqualFold(label, "utf-16") {
			return r, nil
		}
		return charset.NewReaderLabel(label, r)
	}

	// etree keeps no positions, so a first pass finds the line of each element, or of the syntax error.
	decoder := xml.NewDecoder(bytes.NewReader(text))
	decoder.CharsetReader = charsets
	lines, err := elementLines(decoder)
	if err != nil {
		line, _ := decoder.InputPos()
		return nil, fmt.Errorf("%s:%d: %s", name, line, explain(err, text))
	}
	tree := etree.NewDocument()
	tree.ReadSettings.CharsetReader = charsets
	if err := tree.ReadFromBytes(text); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	doc := &document{top: &tree.Element, lines: map[*etree.Element]int{&tree.Element: 1}, isUTF8: utf8.Valid(data)}
	doc.index(doc.top, lines)
	return doc, nil
}

func elementLines(decoder *xml.Decoder) ([]int, error) {
	var lines []int
	for depth := 0; ; {
		line, _ := decoder.InputPos()
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return lines, nil
		} else if err != nil {
			return nil, err
		}
		switch token.(type) {
		case xml.StartElement:
			depth++
			lines = append(lines, line)
		case xml.EndElement:
			depth--
		}
		switch {
		case depth > maxDepth:
			return nil, fmt.Errorf("elements are nested more than the limit of %d deep", maxDepth)
		case len(lines) > maxElements:
			return nil, fmt.Errorf("the file is over the limit of %d elements", maxElements)
		}
	}
}

func (d *document) index(parent *etree.Element, lines []int) {
	for _, el := range parent.ChildElements() {
		d.lines[el] = lines[len(d.elements)]
		d.elements = append(d.elements, el)
		d.index(el, lines)
	}
}

// explain words an error of the XML decoder, which may quote the file.
func explain(err error, text []byte) string {
	msg := err.Error()
	if syntax, ok := errors.AsType[*xml.SyntaxError](err); ok {
		msg = "not well-formed XML: " + syntax.Msg
	}
	if strings.Contains(msg, "UTF-8") || bytes.IndexByte(text, 0) >= 0 {
		msg += "; save the file as UTF-8"
	}
	return printable(fmt.Sprintf("%.300s", msg))
}
