package monitor

import (
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/opscast/opscast/idl"
	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/internal/ctl/ctlenv"
	"github.com/opscast/opscast/internal/web"
	"github.com/opscast/opscast/ops/dynamic"
)

const (
	maxPlots    = 8
	maxElements = 64   // of an array that is open
	maxRows     = 2000 // of the field browser
	maxText     = 1000 // bytes of a string
)

// An inspection is what has happened on one key of a topic since the page last asked.
type inspection struct {
	Now  float64  `json:"now"` // in milliseconds, as are all times here
	Keys []string `json:"keys,omitempty"`
	Key  string   `json:"key"`
	// MoreKeys says that the topic has keys that are not listed. They can be asked for.
	MoreKeys bool `json:"moreKeys"`
	// Note says why there are no fields.
	Note string `json:"note,omitempty"`
	// Serial is what the next request gives as "after". It is 0 if nothing is new.
	Serial    uint64 `json:"serial"`
	Publisher string `json:"publisher"`
	Class     string `json:"class"`
	Fields    []row  `json:"fields,omitempty"`
	// Each of Points is a time, and then a value or nil for each plot.
	Points [][]*float64 `json:"points,omitempty"`
}

// A row is one line of the field browser.
type row struct {
	Path  string `json:"path"`
	Name  string `json:"name"`
	Depth int    `json:"depth"`
	Type  string `json:"type"`
	Text  string `json:"text"`
	Kind  string `json:"kind"` // number, text, group or more
	Open  bool   `json:"open"`
}

// millis follows the steady clock, so that plots survive a step of the other.
func (s *site) millis(t time.Time) float64 { return float64(t.Sub(s.started).Microseconds()) / 1000 }

func (s *site) inspect(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	i := slices.IndexFunc(s.watch.Topics, func(t *ctlenv.Watched) bool { return cli.Safe(t.Name) == query.Get("topic") })
	if i < 0 {
		http.Error(w, "that topic is not watched", http.StatusNotFound)
		return
	}
	after, err := strconv.ParseUint("0"+query.Get("after"), 10, 64)
	if err != nil || len(query["plot"]) > maxPlots {
		http.Error(w, fmt.Sprintf("after must be a serial, and there may be %d plots", maxPlots), http.StatusBadRequest)
		return
	}
	result := inspection{Now: s.millis(time.Now())}
	result.Note = s.topics[i].hidden
	if feed := s.topics[i].feed; feed != nil {
		s.decoding.Lock() // taken first, so that waiting requests hold no copies
		s.mu.Lock()
		var samples []kept
		result.Keys, result.Key, samples = feed.view(query.Get("key"), after)
		result.MoreKeys = feed.more
		s.mu.Unlock()
		s.decode(&result, samples, query["plot"], query["toggle"])
		s.decoding.Unlock()
	}
	web.JSON(w, result)
}

func (s *site) decode(result *inspection, samples []kept, plots, toggled []string) {
	for i := range samples {
		sample, latest := &samples[i], i == len(samples)-1
		if !latest && len(plots) == 0 {
			continue
		}
		value, err := s.decoder.Inspect(&sample.raw)
		result.Serial, result.Publisher = sample.serial, cli.Safe(sample.publisher)
		if err != nil {
			result.Note = "A sample cannot be decoded: " + cli.Safe(err.Error())
			continue
		}
		point := []*float64{new(s.millis(sample.at))}
		for _, path := range plots {
			point = append(point, numberAt(value, path))
		}
		if result.Points = append(result.Points, point); latest {
			b := browser{toggled: toggled}
			b.children(value, "", 0)
			result.Class, result.Fields = cli.Safe(value.Class()), b.rows
		}
	}
	result.Points = thin(result.Points)
}

// thin leaves two points for each plotSpacing, which hold the lowest and highest
// value of each plot so that no spike is lost, and then the very last.
func thin(points [][]*float64) (thinned [][]*float64) {
	for len(points) > 1 {
		n := 1
		for n < len(points)-1 && *points[n][0]-*points[0][0] < plotSpacing.Seconds()*1000 {
			n++
		}
		if n > 2 {
			early, late := extremes(points[:n])
			thinned = append(thinned, early, late)
		} else {
			thinned = append(thinned, points[:n]...)
		}
		points = points[n:]
	}
	return append(thinned, points...)
}

// extremes returns the lowest and highest value of each column, in their order.
func extremes(points [][]*float64) (early, late []*float64) {
	for column := range points[0] {
		low, high := 0, 0
		for i, p := range points {
			switch {
			case p[column] == nil:
			case points[low][column] == nil:
				low, high = i, i
			case *p[column] < *points[low][column]:
				low = i
			case *p[column] > *points[high][column]:
				high = i
			}
		}
		early, late = append(early, points[min(low, high)][column]), append(late, points[max(low, high)][column])
	}
	return early, late
}

func numberAt(value dynamic.Value, path string) *float64 {
	if field, ok := value.Get(path); ok {
		if n, ok := field.Number(); ok && !math.IsNaN(n) && !math.IsInf(n, 0) {
			return &n
		}
	}
	return nil
}

// A browser lists the fields of a sample. Objects start open, and arrays closed.
type browser struct {
	toggled []string // the paths of those that are the other way
	rows    []row
}

func (b *browser) children(v dynamic.Value, path string, depth int) {
	if !v.Type().Array {
		for name, field := range v.Fields() {
			b.add(field, strings.TrimPrefix(path+"."+name, "."), name, depth)
		}
		return
	}
	for i := range min(v.Len(), maxElements) {
		name := fmt.Sprintf("[%d]", i)
		b.add(v.Index(i), path+name, name, depth)
	}
	if more := v.Len() - maxElements; more > 0 {
		b.rows = append(b.rows, row{Path: path + "[]", Name: fmt.Sprintf("and %d more", more), Depth: depth, Kind: "more"})
	}
}

func (b *browser) add(v dynamic.Value, path, name string, depth int) {
	if len(b.rows) >= maxRows {
		b.rows = append(b.rows[:maxRows], row{Path: "[]", Name: "and more: close some fields to see them", Kind: "more"})
		return
	}
	t := v.Type()
	r := row{Path: path, Name: cli.Safe(name), Depth: depth, Type: t.String(), Kind: "number"}
	switch {
	case t.Array:
		r.Kind, r.Text, r.Open = "group", cli.Count(v.Len(), "element"), slices.Contains(b.toggled, path)
	case t.Kind == idl.Object:
		r.Kind, r.Open = "group", !slices.Contains(b.toggled, path)
	case t.Kind == idl.String:
		text := v.String()
		if r.Kind, r.Text = "text", cli.Safe(text[:min(len(text), maxText)]); len(text) > maxText {
			r.Text += "…"
		}
	default:
		r.Text = v.String()
	}
	if b.rows = append(b.rows, r); r.Open {
		b.children(v, path, depth+1)
	}
}
