package magnet

import (
	"strings"
	"testing"
)

const (
	inHex    = "0123456789abcdef0123456789abcdef01234567"
	inBase32 = "AERUKZ4JVPG66AJDIVTYTK6N54ASGRLH"
	start    = "magnet:?xt=urn:btih:"
)

func TestLinksAsPeoplePasteThem(t *testing.T) {
	for text, name := range map[string]string{
		start + inHex: "", strings.ToUpper(start + inHex): "", start + inBase32: "", start + strings.ToLower(inBase32): "",
		inHex: "", inBase32: "", "\ufeff " + start + inHex + "\r\n": "",
		start + inHex + "&dn=Big+Film%20%C3%A9&tr=udp%3A%2F%2Ftracker.invalid":  "Big Film é",
		"magnet:?dn=first&xt=urn%3Abtih%3A" + inHex:                             "first",
		"magnet:?xt.1=urn:btmh:1220aa&xt.2=urn:btih:" + inHex + "&amp;dn=mixed": "mixed",
		start + inHex + "&dn=100% free; really":                                 "100% free; really",
		start + inHex + "&dn=100%+Pure%20Hits%":                                 "100% Pure Hits%",
		start + inHex + "&dn=a%0A%1Bb%E2%80%AEc%FF":                             "a b c\ufffd",
		start + inHex + "&xt=urn:btih:" + inBase32 + "&dn=%3Cb%3E%26":           "<b>&",
	} {
		if link, err := Parse(text); err != nil || link.Hash.String() != inHex || link.Name != name {
			t.Errorf("%q: got %v, %v; want the name %q", text, link, err, name)
		}
	}
}

func TestBadLinksSayWhy(t *testing.T) {
	for text, want := range map[string]string{
		"": "not a magnet link", "https://example.invalid/a.torrent": "not a magnet link",
		"magnet:?dn=x": "no BitTorrent v1", "magnet:?xt=urn:btmh:1220aa": "no BitTorrent v1",
		start + inHex[1:]: "this one has 39", start + "g" + inHex[1:]: "neither", start + inBase32[:26] + "======": "neither",
		start + inHex + "\n" + start + inHex:                    "several magnet links",
		start + inHex + "&xt=urn:btih:f" + inHex[1:]:            "several torrents",
		start + inHex + "&dn=" + strings.Repeat("é", MaxName+1): "501 characters",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestWords(t *testing.T) {
	for text, want := range map[string]string{"Café.Étoile_2024-[FLAC]": "cafe etoile 2024 flac", "STRAßE Привет": "strasse привет", "東京abc": "東 京 abc", "%*": ""} {
		if got := strings.Join(Words(text), " "); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(start + inBase32 + "&dn=a+b%26c&tr=x")
	f.Fuzz(func(t *testing.T, text string) {
		if link, err := Parse(text); err == nil {
			if again, err := Parse(link.String()); err != nil || again != link {
				t.Fatalf("%#v came back as %#v, %v", link, again, err)
			}
		}
	})
}
