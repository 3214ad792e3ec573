package site

import (
	"fmt"
	"net/url"
	"testing"
	"time"

	"github.com/opscast/opscast/internal/browsertest"
	"github.com/opscast/opscast/services/dht/internal/dhttest"
	"github.com/opscast/opscast/services/dht/internal/magnet"
	"github.com/opscast/opscast/services/dht/internal/store"
)

func TestANewSiteInABrowser(t *testing.T) {
	db := dhttest.SQLite(t, t.TempDir()).Open(t)
	page := browsertest.Open(t, serve(t, db, 30))
	says := func(text string) {
		t.Helper()
		page.Wait(fmt.Sprintf("document.querySelector('main').innerText.includes(%q)", text))
	}
	submit := func(text string) { page.Click("header .button"); page.Type("#link", text+"\r") }
	says("Nothing is tracked yet")
	says("opsdht crawl")
	page.Click("nav a[href='/world']")
	says("--places FILE.mmdb")

	const name = `<img src=x onerror="alert(1)"> & Co`
	submit("magnet:?xt=urn:btih:" + dhttest.Hash(0).String() + "&dn=" + url.QueryEscape(name))
	says("Waiting for its first crawl")
	must(t, db.Record(t.Context(), []store.Crawl{{Hash: dhttest.Hash(0), Time: time.Now(), Peers: make([]store.Peer, 7)}}))
	page.Wait("document.querySelector('.chart') && document.querySelector('dd').innerText === '7'") // with no reload
	says(name)
	page.Type("#search input", "<img onerr")
	says("“<img onerr”")
	says("1 magnet,")
	says(name)
	if browsertest.Eval[bool](page, "!!document.querySelector('main img')") || len(page.Problems()) > 0 {
		t.Errorf("a name became markup, or the console has %q", page.Problems())
	}

	submit("nonsense")
	says("This is not a magnet link")
	submit(dhttest.Hash(0).String())
	says("already being tracked")
	page.Click(".answer a")
	says("History")

	for i := 1; i <= pageSize; i++ {
		_, err := db.Add(t.Context(), time.Now(), magnet.Link{Hash: dhttest.Hash(i)})
		must(t, err)
	}
	page.Click("nav a[href='/latest']")
	page.Click("a[rel=next]")
	says("Page 2 of 2")
	says(name)
	browsertest.Eval[bool](page, "history.back(), true")
	says("Page 1 of 2")
}
